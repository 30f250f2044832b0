"""The `tf-fastops` command. It stands outside `tf_fastops`, so it runs when that cannot load."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from . import doctor


def _demo(photo: Path | None, output: Path) -> None:
    importlib.import_module("tf_fastops")  # first, as it says what to do about TensorFlow
    try:
        from . import demo
    except ModuleNotFoundError as error:
        raise ImportError(
            f"The demo needs {error.name}: install tf-fastops with its `demo` extra."
        ) from None
    demo.run(photo, output)


def _build() -> None:
    # The loader looks here for every user, and an image often runs as another than built it.
    if not os.environ.get("TF_FASTOPS_CACHE") and os.access(sys.prefix, os.W_OK):
        os.environ["TF_FASTOPS_CACHE"] = os.path.join(sys.prefix, "share", "tf-fastops")
    import tf_fastops as fo

    print(f"The binding for TensorFlow {fo.build_info()['tensorflow']} is {fo.library_path()}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="tf-fastops")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="run all three op families on a photograph")
    demo.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    demo.add_argument("--output", type=Path, default=Path("demo.png"), help="default: demo.png")
    commands.add_parser("doctor", help="describe the installation, and try each op on each device")
    commands.add_parser("build", help="build the binding for this TensorFlow ahead of time")
    options = parser.parse_args(arguments)

    try:
        if options.command == "demo":
            _demo(options.photo, options.output)
        elif options.command == "build":
            _build()
        elif problems := doctor.examine():
            parser.exit(1, "".join(f"\nProblem: {problem}\n" for problem in problems))
        else:
            print("\nNo problems found.")
    except ImportError as error:
        parser.exit(1, f"{error}\n")
    except (ValueError, OSError) as error:
        parser.exit(1, f"tf-fastops: {error}\n")
