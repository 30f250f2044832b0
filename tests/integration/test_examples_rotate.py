import re
import sys

import ml_dtypes
import numpy as np
import pytest

safetensors = pytest.importorskip("safetensors.numpy")
rotate_weights = pytest.importorskip("examples.rotate_weights")


def run(monkeypatch, path):
    monkeypatch.setattr(sys, "argv", ["rotate_weights", str(path)])
    rotate_weights.main()


@pytest.mark.parametrize("stored", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_rotation_lowers_the_error_of_heavy_tails(monkeypatch, capsys, tmp_path, stored):
    weights = np.random.default_rng(0).standard_t(3, (64, 384)).astype(stored)
    safetensors.save_file({"encoder.w": weights, "encoder.b": weights[0]}, tmp_path / "model")
    run(monkeypatch, tmp_path / "model")
    plain, rotated = re.search(r"1 matrices: (\S+) plain, (\S+)", capsys.readouterr().out).groups()
    assert float(rotated) < 0.14 < 0.2 < float(plain)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"other": np.ones((2, 4))}, "no matrix"),
        ({"encoder": np.ones((2, 3))}, "encoder: .* size 3"),
        (None, "model: "),
    ],
)
def test_bad_file_is_named(monkeypatch, capsys, tmp_path, tensors, message):
    (tmp_path / "model").write_bytes(safetensors.save(tensors) if tensors else b"junk")
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path / "model")
    assert re.search(message, capsys.readouterr().err)
