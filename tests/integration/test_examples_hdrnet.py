import importlib
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

cv2 = pytest.importorskip("cv2")
Image = pytest.importorskip("PIL.Image")
tifffile = pytest.importorskip("tifffile")

from tf_fastops_cli.photos import read_photo, read_pixels  # noqa: E402

pytestmark = pytest.mark.usefixtures("full_precision")
uses_the_model = pytest.mark.xdist_group("hdrnet")  # so that only one process trains it


def example(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "examples")
        return importlib.import_module(name)


def run(*arguments):
    example("hdrnet").main([str(argument) for argument in arguments])


def fails(message):
    return pytest.raises(SystemExit, match=message)


def photo(seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return cv2.resize(coarse, (56, 40))


def write_pairs(folder, count=6):
    for side in ("before", "after"):
        (folder / side).mkdir()
    for i in range(count):
        Image.fromarray(photo(i)).save(folder / "before" / f"IMG_{i}.PNG")
        edited = (65535 * (photo(i) / 255) ** 2).astype(np.uint16)
        tifffile.imwrite(folder / "after" / f"img_{i}.tif", edited)
    (folder / "before" / ".DS_Store").touch()
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = write_pairs(tmp_path_factory.mktemp("pairs"))
    run("train", folder, "--model", folder / "m.keras", "--steps=40", "--batch-size=1")
    return folder / "m.keras"


def test_network_has_the_size_of_the_papers():
    network = example("hdrnet_model").build("pointwise")
    assert network.get_layer("coefficients").count_params() == 481_968
    assert network.get_layer("coefficients").output.shape == (None, 16, 16, 8, 12)
    image = photo().astype(np.float32) / 255
    np.testing.assert_allclose(example("hdrnet_model").enhance(network, image), image, atol=1e-5)


@uses_the_model
def test_training_learns_the_edit_and_resumes(model, tmp_path, capsys):
    copy = shutil.copy(model, tmp_path)
    run("train", model.parent, "--model", copy, "--steps=42", "--batch-size=1")
    output = capsys.readouterr().out
    assert "from step 40 to 42" in output
    unchanged, _, _, learned = map(float, output.splitlines()[-1].split()[1:])
    assert learned > unchanged + 6
    assert keras.saving.load_model(copy).optimizer.iterations.numpy() == 42
    with fails("does not have the pointwise guide"):
        run("train", model.parent, "--model", copy, "--guide=pointwise")


def test_best_matrix_recovers_an_affine_edit():
    rng = np.random.default_rng(0)
    samples, matrix = rng.uniform(size=(2, 3, 8, 8, 3)), rng.normal(size=(4, 3))
    samples[:, 2] = samples[:, 1] @ matrix[:3] + matrix[3]
    np.testing.assert_allclose(example("hdrnet_training").best_matrix(samples), matrix, atol=1e-5)


def test_bundled_pairs_hold_whole_photographs_out():
    training, held_out = example("hdrnet_pairs").from_scikit_image()
    assert not {name.split()[0] for name in training} & held_out.keys()
    for pair in [*list(training.values())[::80], *held_out.values()]:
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
        (lambda f: shutil.rmtree(f / "after"), "after is not a folder"),
        (lambda f: (f / "m.keras").write_text("mine"), "not a model that `train` wrote"),
    ],
)
def test_bad_training_files_are_named(damage, message, tmp_path):
    damage(write_pairs(tmp_path, 3))
    with fails(message):
        run("train", tmp_path, "--model", tmp_path / "m.keras")


def test_photographs_as_cameras_and_editors_save_them(tmp_path):
    pixels, turn = photo(), Image.Exif()
    turn[0x0112] = 6
    for suffix in ("JPG", "png", "TIFF"):
        Image.fromarray(np.rot90(pixels)).save(path := tmp_path / f"turned.{suffix}", exif=turn)
        assert np.abs(read_photo(path) - pixels / 255).mean() < (0.02 if suffix == "JPG" else 1e-6)
    for suffix in ("png", "tif"):
        Image.fromarray(pixels).convert("RGBA").save(path := tmp_path / f"alpha.{suffix}")
        np.testing.assert_array_equal(read_pixels(path), pixels)
        Image.fromarray(pixels[..., 0] * np.uint16(257)).save(path := tmp_path / f"grey.{suffix}")
        np.testing.assert_allclose(read_photo(path), pixels[..., [0, 0, 0]] / 255, atol=1e-6)


def test_sixteen_bit_colour(tmp_path):
    deep = photo() * np.uint16(256) + 3
    tifffile.imwrite(tmp_path / "deep.tif", deep)
    cv2.imwrite(str(tmp_path / "deep.png"), deep[..., ::-1])
    for name in ("deep.tif", "deep.png"):
        np.testing.assert_array_equal(read_pixels(tmp_path / name), deep)


def test_photographs_that_would_be_misread_are_refused(tmp_path):
    Image.fromarray(photo()).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:-200])
    planes = photo().transpose(2, 0, 1).astype(np.uint16)
    tifffile.imwrite(tmp_path / "planes.tif", planes, photometric="rgb", planarconfig="separate")
    (tmp_path / "empty.png").touch()
    for name in ("cut.jpg", "planes.tif", "empty.png", "missing.png"):
        with pytest.raises(ValueError, match=name):
            read_photo(tmp_path / name)


@uses_the_model
def test_enhance_keeps_size_format_and_depth(model, tmp_path, monkeypatch):
    monkeypatch.setattr(example("hdrnet_model"), "_STRIP_PIXELS", 1000)
    photos = tmp_path / "photos"
    photos.mkdir()
    Image.fromarray(photo()[:1, :1]).save(photos / "dot.JPG")
    tifffile.imwrite(photos / "deep.TIF", photo() * np.uint16(257))
    (photos / "broken.png").write_text("x")
    with fails("broken.png is not a readable"):
        run("enhance", photos, "--model", model, "--output", tmp_path / "out")
    assert Image.open(tmp_path / "out/dot.JPG").format == "JPEG"
    image = read_photo(photos / "deep.TIF")
    inputs = [example("hdrnet_model").thumbnail_of(image)[None], image[None]]
    expected = np.clip(keras.saving.load_model(model)(inputs)[0], 0, 1)
    np.testing.assert_allclose(read_pixels(tmp_path / "out/deep.TIF"), expected * 65535, atol=2)


@uses_the_model
def test_enhance_overwrites_no_input(model, tmp_path):
    Image.fromarray(photo()).save(original := tmp_path / "a.png")
    content, options = original.read_bytes(), ("--model", model, "--output")
    (tmp_path / "link").symlink_to(tmp_path)
    with fails("is one of the inputs"):
        run("enhance", original, *options, tmp_path / "link", "--overwrite")
    run("enhance", original, *options, tmp_path / "out")
    with fails("pass --overwrite"):
        run("enhance", original, *options, tmp_path / "out")
    with fails("would both be written"):
        run("enhance", original, tmp_path / "out", *options, tmp_path / "more")
    run("enhance", original, *options, tmp_path / "out", "--overwrite")
    assert original.read_bytes() == content


@pytest.mark.slow
@uses_the_model
@pytest.mark.parametrize("name", ["served", "hdrnet.tflite"])
def test_export_takes_any_size(name, model, tmp_path):
    run("export", tmp_path / name, "--model", model)
    if name == "served":
        saved = tf.saved_model.load(tmp_path / name)
        serve = saved.signatures["serving_default"]
    else:
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        serve = litert.Interpreter(str(tmp_path / name)).get_signature_runner()
    network = keras.saving.load_model(model)
    for image in (photo() / np.float32(255), photo()[:7, :9] / np.float32(255)):
        thumbnail = example("hdrnet_model").thumbnail_of(image)[None]
        outputs = serve(thumbnail=thumbnail, image=image[None])
        np.testing.assert_allclose(
            outputs["output_0"], network([thumbnail, image[None]]), atol=1e-3
        )
