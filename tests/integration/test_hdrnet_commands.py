import contextlib
import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import skimage.data
import tensorflow as tf

from integration.onnx_runner import onnx_runner
from integration.processes import run_python
from tf_fastops_cli import main

pytest.importorskip("pyvips")
Image = pytest.importorskip("PIL.Image")
tifffile = pytest.importorskip("tifffile")

from tf_fastops_cli import photos  # noqa: E402
from tf_fastops_cli.hdrnet import bundled_pairs, stored, training  # noqa: E402
from tf_fastops_cli.hdrnet.alignment import misalignment  # noqa: E402
from tf_fastops_cli.progress import Progress  # noqa: E402

pytestmark = pytest.mark.usefixtures("full_precision")

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/fixtures/hdrnet/curves.keras"
RESULTS = np.load(RELEASED.with_name("results.npz"))


def run(*arguments):
    main(["hdrnet", *map(str, arguments)])


@pytest.fixture
def fails(capsys):
    @contextlib.contextmanager
    def fails(*messages):
        with pytest.raises(SystemExit, match=r"^1$"):
            yield
        said = capsys.readouterr().err
        assert all(message in said for message in messages), said

    return fails


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The current folder, with a model under the default name."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED, "hdrnet.keras")
    return tmp_path


def photo(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((56, 40), Image.Resampling.BILINEAR))


def save(pixels, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_pairs(folder, count):
    for i in range(count):
        shoot = "day 2" if i > 2 else ""
        save(photo(i), folder / "before" / shoot / f"IMG_{i % 3}.PNG")
        (folder / "after" / shoot).mkdir(exist_ok=True)
        edited = (65535 * (photo(i) / 255) ** 2).astype(np.uint16)
        tifffile.imwrite(folder / "after" / shoot / f"img_{i % 3}.tif", edited)
    (folder / "before" / ".DS_Store").touch()
    return folder


def test_training_learns_the_edit_and_resumes(tmp_path, capsys, fails):
    train = "train", write_pairs(tmp_path, 6), "--model", tmp_path / "m.keras", "--batch-size=1"
    run(*train, "--steps=40")
    lines = capsys.readouterr().out.splitlines()
    assert "5 pairs to train on" in lines[0] and len(lines) == 15
    unchanged, _, _, learned = map(float, lines[-1].split()[1:])
    assert learned > unchanged + 6
    run(*train, "--steps=40")
    assert "has had 40 steps" in capsys.readouterr().out
    with fails("does not have the pointwise guide"):
        run(*train, "--guide=pointwise")
    trained = (tmp_path / "m.keras").read_bytes()
    tifffile.imwrite(tmp_path / "after/img_0.tif", ~photo())
    with fails("trained on other pairs", "--model"):
        run(*train, "--steps=41")
    assert (tmp_path / "m.keras").read_bytes() == trained
    run(*train, "--steps=41", "--resume")
    assert "from step 40 to 41" in capsys.readouterr().out


def test_train_leaves_a_model_of_unknown_pairs_alone(here, fails):
    with fails("does not say what it was trained on", "--model"):
        run("train", write_pairs(here, 2))
    with fails("nothing to resume"):
        run("train", here, "--model=new.keras", "--resume")


def test_a_stored_model_knows_its_pairs():
    path = RELEASED.with_name("with_pairs.keras")
    assert stored.fingerprint_in(path) == "scikit-image" and stored.load(path).guide == "curves"


@pytest.mark.parametrize("name", ["astronaut", "coffee", "rocket", "hubble_deep_field"])
def test_edits_line_up_and_slips_do_not(name):
    before = photos.to_unit(getattr(skimage.data, name)())
    grain = np.random.default_rng(0).normal(0, 0.03, before.shape)
    for after in (
        1 - before,
        before[..., [2, 2, 2]] ** 0.4,
        before + grain,
        (3 * before).clip(0, 1),
        0 * before,
    ):
        assert misalignment(before, after) is None
    cropped = tf.image.resize(before[30:-30, 30:-30], before.shape[:2]).numpy()
    assert misalignment(before, before[::-1, ::-1]) == "upside down"
    assert misalignment(before, before[:, ::-1] ** 2) == "mirrored"
    assert misalignment(before, np.roll(before, 3, 1)) == "shifted"
    assert misalignment(before, cropped)


@pytest.mark.slow
def test_train_resumes_a_model_of_release_0_1_0(here, capsys):
    run("train", write_pairs(here, 2), "--steps=22", "--guide=curves", "--resume")
    assert "from step 20 to 22" in capsys.readouterr().out
    assert keras.saving.load_model("hdrnet.keras").optimizer.iterations.numpy() == 22


def test_best_matrix_recovers_an_affine_edit():
    rng = np.random.default_rng(0)
    samples, matrix = rng.uniform(size=(2, 3, 8, 8, 3)), rng.normal(size=(4, 3))
    samples[:, 2] = samples[:, 1] @ matrix[:3] + matrix[3]
    np.testing.assert_allclose(training.best_matrix(samples), matrix, atol=1e-5)


def test_bundled_pairs_hold_whole_photographs_out():
    to_train_on, held_out = bundled_pairs.from_scikit_image()
    assert not {name.split()[0] for name in to_train_on} & held_out.keys()
    for pair in [*list(to_train_on.values())[::80], *held_out.values()]:
        before, after = pair()
        assert before.shape == after.shape
        assert 0 <= after.min() < after.max() <= 1
        assert np.abs(after - before).mean() > 0.005


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "after/img_1.tif").unlink(), "IMG_1.PNG has no partner"),
        (lambda f: (f / "before/IMG_1.PNG").unlink(), "img_1.tif has no partner"),
        (lambda f: (f / "before/IMG_2.PNG").write_text("x"), "IMG_2.PNG is not a readable"),
        (lambda f: (f / "before/img_2.jpg").touch(), "have the same name"),
        (lambda f: tifffile.imwrite(f / "after/img_0.tif", photo()[1:]), "img_0.tif is 56×39"),
        (lambda f: tifffile.imwrite(f / "after/img_0.tif", photo()[::-1, ::-1]), "upside down"),
        (lambda f: shutil.rmtree(f / "after"), "after is not a folder"),
        (lambda f: (f / "m.keras").write_text("mine"), "not a model that `train` wrote"),
        (lambda f: shutil.copy(RELEASED.with_name("results.npz"), f / "m.keras"), "not a model"),
    ],
)
def test_bad_training_files_are_named(damage, message, tmp_path, fails):
    damage(write_pairs(tmp_path, 3))
    with fails(message):
        run("train", tmp_path, "--model", tmp_path / "m.keras")


def test_enhance_does_a_whole_folder_and_names_what_it_cannot(here, fails):
    formats = {"dot.JPG": "JPEG", "a/b/c.webp": "WEBP", "a/c.avif": "AVIF", "a/c.png": "PNG"}
    formats["web.jfif"] = "JPEG"
    for name in formats:
        save(RESULTS["image"][:1, :1] if name == "dot.JPG" else RESULTS["image"], f"in/{name}")
    tifffile.imwrite("in/deep.TIF", RESULTS["image"] * np.uint16(257))
    for name in ("a/broken.png", "dot.CR2", "a/phone.HEIC", "._dot.JPG"):
        Path("in", name).write_text("x")
    Path("in/a/up").symlink_to("..")
    with fails(
        "broken.png is not a readable", "1 .CR2", "phone.HEIC is not a", "none.jpg is not a file"
    ):
        run("enhance", "in", "none.jpg")

    written = {str(path.relative_to("enhanced")) for path in Path("enhanced").rglob("*.*")}
    assert written == {*formats, "deep.TIF"}
    assert {name: Image.open(f"enhanced/{name}").format for name in formats} == formats
    for name, step in (("deep.TIF", 4e-5), ("a/c.png", 0.51 / 255)):
        result = photos.to_unit(photos.read(Path("enhanced", name)).pixels)
        np.testing.assert_allclose(result, RESULTS["curves"], atol=step)


def test_enhance_overwrites_no_input(here, fails):
    save(photo(), "a.png")
    content = Path("a.png").read_bytes()
    Path("link").symlink_to(here)
    with fails("is one of the inputs"):
        run("enhance", "a.png", "--output=link", "--overwrite")
    run("enhance", "a.png")
    Path("enhanced/a.png").write_text("earlier")
    run("enhance", "a.png")
    assert Path("enhanced/a.png").read_text() == "earlier"
    with fails("may be an original"):
        run("enhance", ".", "--overwrite")
    run("enhance", "a.png", "--overwrite")
    with fails("would both be written"):
        run("enhance", "a.png", "enhanced", "--output=more")
    run("enhance", ".", "--overwrite")
    assert list(Path("enhanced").iterdir()) == [Path("enhanced/a.png")]
    assert Path("a.png").read_bytes() == content


@pytest.mark.parametrize("terminal", [False, True])
def test_progress(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    progress = Progress(1001, "step")
    for step in range(1001):
        progress.advance(PSNR=step)
    printed = capsys.readouterr().out
    assert ("\r" in printed, printed.count("\n")) == ((True, 1) if terminal else (False, 5))
    assert "1000.0" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("served", "float32"),
        ("hdrnet.tflite", "float32"),
        ("hdrnet.tflite", "uint8"),
        ("hdrnet.onnx", "uint8"),
    ],
)
def test_export_takes_any_size(name, kind, here):
    if name.endswith("onnx"):
        pytest.importorskip("tf2onnx")
    run("export", name, "--dtype", kind)
    if name == "served":
        saved = tf.saved_model.load(name)
        serve = saved.signatures["serving_default"]
    elif name.endswith("onnx"):
        serve = onnx_runner(name)
    else:
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        serve = litert.Interpreter(name).get_signature_runner()
    model = stored.as_hdrnet(stored.load(RELEASED))
    for image in (np.tile(photo(), (2, 30, 9, 1)), photo()[None, :7, :9]):
        x = {"image": image if kind == "uint8" else photos.to_unit(image)}
        result, step = np.float32(serve(**x)["output_0"]), 1 if kind == "uint8" else 2e-5
        np.testing.assert_allclose(result, model(x["image"]), atol=step)


@pytest.mark.slow
def test_litert_takes_12_megapixels_within_1_gb(here):
    pytest.importorskip("ai_edge_litert")
    run("export", "hdrnet.tflite")
    peak = run_python(
        """
        import numpy as np
        from ai_edge_litert.interpreter import Interpreter
        image = np.random.default_rng(0).random((1, 3000, 4000, 3), np.float32)
        Interpreter("hdrnet.tflite").get_signature_runner()(image=image)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        """
    )
    assert int(peak) * 1024 < 1e9


@pytest.mark.parametrize("name", ["look.cube", "other.keras", "m.h5", "m.pb"])
def test_export_refuses_a_format_that_it_does_not_write(name, here, fails):
    with fails(f"{name} ends in"):
        run("export", name)
    assert not Path(name).exists()
