import numpy as np
import pytest

import tf_fastops as fo
from support import rejected

ocio = pytest.importorskip("PyOpenColorIO")

rng = np.random.default_rng(0)
TABLE = rng.uniform(-0.1, 1.2, (5, 5, 5, 3)).astype(np.float32)
IMAGE = rng.random((1, 20, 20, 3), np.float32)
ROWS = "".join(f"{r:.9f} {g:.9f} {b:.9f}\n" for r, g, b in TABLE.swapaxes(0, 2).reshape(-1, 3))
PLAIN = f"LUT_3D_SIZE 5\n{ROWS}"
IDENTITY = "LUT_3D_SIZE 2\n{}" + "".join(f"{i & 1} {i >> 1 & 1} {i >> 2}\n" for i in range(8))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.rstrip().replace(".", ",").encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r").replace(" ", "\t").encode(),
        f'#Créé par Photoshop\nTITLE "No. #1"\n\n#LUT size\n{PLAIN}\n\n#END data'.encode("latin-1"),
        f'TITLE "Resolve"\nLUT_3D_SIZE 5\nLUT_3D_INPUT_RANGE 0.0 1.0\n# rows\n{ROWS}'.encode(),
        f"LUT_3D_SIZE 5\nDOMAIN_MIN 0.0 0.0 0.0\nDOMAIN_MAX 1.0 1.0 1.0\n{ROWS}".encode(),
    ],
    ids=["plain", "commas", "Windows", "tabs", "Latin-1", "Resolve", "Adobe"],
)
def test_cubes_as_editors_save_them(content, tmp_path):
    (path := tmp_path / "$HOME 100% é.CUBE").write_bytes(content)
    np.testing.assert_allclose(fo.read_lut(path), TABLE, atol=1e-7, strict=True)


@pytest.mark.parametrize(
    "content",
    [
        IDENTITY.format("DOMAIN_MIN 0 0 0\nDOMAIN_MAX 2 2 2\n"),
        IDENTITY.format("LUT_3D_INPUT_RANGE 0 2\n"),
        "LUT_1D_SIZE 2\n" + IDENTITY.format("0 0 0\n.5 .5 .5\n"),
        "LUT_1D_SIZE 2\n0 0 0\n.5 .5 .5\n",
    ],
    ids=["domain", "range", "shaper", "curves"],
)
def test_domains_and_shapers_are_applied(content, tmp_path):
    (path := tmp_path / "half.cube").write_text(content)
    for size in (None, 3):
        np.testing.assert_allclose(
            fo.apply_lut(fo.read_lut(path, size), IMAGE), IMAGE / 2, atol=1e-6
        )


def test_a_written_table_is_exact_and_agrees_with_opencolorio(device, tmp_path):
    for table in (TABLE * 1e-6, TABLE):
        fo.write_lut(path := tmp_path / "look.cube", table)
        np.testing.assert_array_equal(fo.read_lut(path), table)
    transform = ocio.FileTransform(str(path), interpolation=ocio.INTERP_TETRAHEDRAL)
    processor = ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor()
    processor.applyRGB(expected := IMAGE.copy())
    graded = fo.apply_lut(TABLE, IMAGE, interpolation="tetrahedral")
    np.testing.assert_allclose(graded, expected, atol=2e-6)


@pytest.mark.parametrize(
    "content", ["", PLAIN[:-80], IDENTITY.format("").replace(" 1", ", 1"), "LUT_3D_SIZE 9999\n"]
)
def test_a_damaged_file_is_named(content, tmp_path):
    (path := tmp_path / "bad.cube").write_text(content)
    with rejected("bad.cube"):
        fo.read_lut(path)


def test_bad_arguments_are_named_and_lose_nothing(tmp_path):
    (path := tmp_path / "look.cube").write_text(PLAIN)
    for table in (TABLE[1:], TABLE * np.nan, TABLE.astype(int), 1.0):
        with rejected("table has"):
            fo.write_lut(path, table)
    with rejected("must end in .cube"):
        fo.write_lut(tmp_path / "model.keras", TABLE)
    with rejected("size is 1000000"):
        fo.read_lut(path, 10**6)
    assert path.read_text() == PLAIN
