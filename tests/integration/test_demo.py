import re

import numpy as np
import pytest
import skimage.data
from PIL import Image

from tf_fastops_cli import main

pytest.importorskip("pyvips")


def test_reaches_its_quality(capsys, tmp_path):
    main(["demo", "--output", str(tmp_path / "demo.png")])
    printed = capsys.readouterr().out
    grid, hadamard, scatter = map(float, re.findall(r"([\d.]+) dB in", printed))
    assert grid >= 39 and hadamard > 24 and scatter > 18
    assert (
        "CPU target: " in printed and np.std(Image.open(tmp_path / "demo.png").convert("RGB")) > 20
    )


def test_own_photograph_of_odd_size(capsys, tmp_path):
    Image.fromarray(skimage.data.camera()[:67, :101] * np.uint16(257)).save(tmp_path / "grey.PNG")
    main(["demo", str(tmp_path / "grey.PNG"), "--output", str(tmp_path / "out.png")])
    assert "101×67" in capsys.readouterr().out and (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("photo", "output", "message"),
    [
        ("none.png", "out.png", "none.png is not a file"),
        ("text.png", "out.png", "text.png is not a readable"),
        ("photo.png", "photo.png", "the photograph itself"),
        ("photo.png", "none/out.png", "no folder"),
    ],
)
def test_bad_paths(capsys, tmp_path, photo, output, message):
    (tmp_path / "text.png").write_text("not a picture")
    Image.fromarray(skimage.data.camera()).save(tmp_path / "photo.png")
    with pytest.raises(SystemExit):
        main(["demo", str(tmp_path / photo), "--output", str(tmp_path / output)])
    assert message in capsys.readouterr().err
