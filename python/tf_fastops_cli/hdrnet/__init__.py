"""The options of `tf-fastops hdrnet`."""

import argparse
from pathlib import Path

from .. import options
from ..importing import command_module

_DEFAULT = " (default: %(default)s)"


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="action", required=True)

    def command(name: str, module: str, help: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help)
        sub.add_argument("--model", type=Path, default="hdrnet.keras", help="its file" + _DEFAULT)
        sub.set_defaults(run=lambda chosen: command_module(f"hdrnet.{module}").run(chosen))
        return sub

    add = command(
        "train", "training", "train a model, or resume one on the same pairs"
    ).add_argument
    add(
        "folder",
        nargs="?",
        type=Path,
        help="holds before/ and after/ (default: pairs made from scikit-image's photographs)",
    )
    add("--guide", choices=["curves", "pointwise"], help="(default: curves)")
    add("--steps", type=options.count, default=1500, help="in all" + _DEFAULT)
    add("--batch-size", type=options.batch_size, default=4, help=_DEFAULT)
    add("--learning-rate", type=options.rate, default=1e-3, help="at its peak" + _DEFAULT)
    add("--resume", action="store_true", help="go on with the model, whatever it was trained on")
    add("--seed", type=options.seed, default=0, help=_DEFAULT)

    add = command("enhance", "enhancing", "apply a model to photographs of any size").add_argument
    add("photos", nargs="+", type=Path, help="files, or folders with their sub-folders")
    add("--output", type=Path, default="enhanced", help="a folder" + _DEFAULT)
    add("--overwrite", action="store_true", help="replace earlier outputs")
    add("--srgb", action="store_true", help="convert to sRGB, which clips other colours")
    add("--allow-loss", action="store_true", help="write a file even if a part of it is left out")

    add = command("export", "exporting", "write a model that runs without tf-fastops").add_argument
    add("path", type=Path, help="a .tflite or .onnx file, or the folder for a SavedModel")
    add("--dtype", choices=["float32", "uint8"], default="float32", help="of the image" + _DEFAULT)
