"""The `tf-fastops` command."""

import argparse
from pathlib import Path


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="tf-fastops")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="run all three op families on a photograph")
    demo.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    demo.add_argument("--output", type=Path, default=Path("demo.png"), help="default: demo.png")
    options = parser.parse_args(arguments)

    try:
        from . import _demo
    except ModuleNotFoundError as error:
        parser.exit(1, f"The demo needs {error.name}: install tf-fastops with its `demo` extra.\n")
    try:
        _demo.run(options.photo, options.output)
    except (ValueError, OSError) as error:
        parser.exit(1, f"tf-fastops: {error}\n")
