import re
import runpy
from pathlib import Path

import pytest

import tf_fastops as fo

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: examples
    for page in PAGES
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    if package := {"export.md": "tf2onnx", "photographs.md": "PyOpenColorIO"}.get(page):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(EXAMPLES[page]))
    assert "fo" in runpy.run_path(str(script))


def first_cells(page):
    return " ".join(re.findall(r"^\| (.*?) \|", (ROOT / page).read_text(), re.MULTILINE))


def test_the_reference_lists_every_public_name():
    public = {name for name in vars(fo) if not name.startswith("_")}
    assert public == set(fo.__all__)
    for module in ("layers", "models"):
        public ^= {module, *(f"{module}.{name}" for name in getattr(fo, module).__all__)}
    assert set(re.findall(r"`([\w.]+)`", first_cells("docs/reference.md"))) == public


def test_every_layer_is_described():
    assert set(re.findall(r"`(\w+)\(", first_cells("docs/keras.md"))) == set(fo.layers.__all__)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\((docs/.*?)\)", first_cells("README.md"))
    assert {ROOT / page for page in listed} == set(PAGES[1:])


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles}


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )
