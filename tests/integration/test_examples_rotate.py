import re
import sys

import ml_dtypes
import numpy as np
import pytest

safetensors = pytest.importorskip("safetensors.numpy")
rotate_weights = pytest.importorskip("examples.rotate_weights")


def run(monkeypatch, path, *flags):
    monkeypatch.setattr(sys, "argv", ["rotate_weights", str(path), *flags])
    rotate_weights.main()


def mean_errors(capsys, count):
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith(f"mean of {count} matrices")
    return np.array(re.findall(r"(\S+) -> (\S+)", last), float)


@pytest.mark.parametrize(
    "stored",
    [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2],
)
def test_rotation_lowers_the_error_of_heavy_tails(monkeypatch, capsys, tmp_path, stored):
    weights = np.random.default_rng(0).standard_t(3, (64, 384)).astype(stored)
    safetensors.save_file({"encoder.w": weights, "encoder.b": weights[0]}, tmp_path / "model")
    run(monkeypatch, tmp_path / "model")
    int8, int4, mxfp4 = mean_errors(capsys, 1)
    assert int8[1] < 0.008 < 0.012 < int8[0] and int4[1] < 0.14 < 0.2 < int4[0]
    assert mxfp4[1] < mxfp4[0] < 0.2


def test_any_shape_works_and_masks_are_left_out(monkeypatch, capsys, tmp_path):
    shapes = {"odd": (4, 7), "experts": (2, 3, 92), "conv": (4, 3, 3, 3), "none": (0, 4)}
    tensors = {name: np.random.default_rng(0).normal(size=shape) for name, shape in shapes.items()}
    tensors |= {"mask": np.ones((1, 1, 4, 4)), "bias": np.full((4, 4), -np.inf)}
    safetensors.save_file(tensors, tmp_path / "model")
    run(monkeypatch, tmp_path / "model")
    assert mean_errors(capsys, 3).min() > 0


@pytest.mark.parametrize(
    ("names", "pattern", "found"),
    [
        (["embeddings", "encoder.w"], None, ["embeddings", "encoder.w"]),
        (["embeddings", "encoder.w"], "^emb", ["embeddings"]),
    ],
)
def test_which_matrices_are_rotated(tmp_path, names, pattern, found):
    tensors = {name: np.ones((2, 4)) for name in names} | {"ids": np.ones((1, 4), np.int64)}
    safetensors.save_file(tensors, tmp_path / "model")
    assert [name for name, _ in rotate_weights.matrices(tmp_path / "model", pattern)] == found


@pytest.mark.parametrize(
    ("suffix", "scales", "wanted"),
    [
        ("_scale", 2, 2),
        ("_scale", [1, 2, 3, 4, 5], [[1], [2], [3], [4], [5]]),
        ("_scale_inv", [[1, 2], [3, 4]], [[1, 1, 2, 2]] * 4 + [[3, 3, 4, 4]]),
    ],
)
def test_fp8_weights_take_their_scales(tmp_path, suffix, scales, wanted):
    weights = np.full((5, 4), 1.5, ml_dtypes.float8_e4m3fn)
    tensors = {"w": weights, f"w{suffix}": np.array(scales, np.float32)}
    safetensors.save_file(tensors, tmp_path / "model")
    ((_, scaled),) = rotate_weights.matrices(tmp_path / "model", None)
    np.testing.assert_array_equal(scaled, np.full((5, 4), 1.5) * wanted)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"other": np.ones((2, 4))}, "no matrix has a name"),
        ({"encoder": np.ones((2, 4), np.int32)}, "no matrix has one of the types"),
        (None, "model: "),
    ],
)
def test_bad_file_is_named(monkeypatch, capsys, tmp_path, tensors, message):
    (tmp_path / "model").write_bytes(safetensors.save(tensors) if tensors else b"junk")
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path / "model", "--names", "encoder")
    assert re.search(message, capsys.readouterr().err)
