"""The `tf-fastops` command. It stands outside `tf_fastops`, so it runs when that cannot load."""

import argparse
import os
import sys
from pathlib import Path

from . import doctor, hdrnet
from .importing import command_module


def _demo(options: argparse.Namespace) -> None:
    command_module("demo").run(options.photo, options.output)


def _doctor(_: argparse.Namespace) -> None:
    if problems := doctor.examine():
        print(*(f"\nProblem: {problem}" for problem in problems), sep="\n", file=sys.stderr)
        sys.exit(1)
    print("\nNo problems found.")


def _build(_: argparse.Namespace) -> None:
    # The loader looks here for every user, and an image often runs as another than built it.
    if not os.environ.get("TF_FASTOPS_CACHE") and os.access(sys.prefix, os.W_OK):
        os.environ["TF_FASTOPS_CACHE"] = os.path.join(sys.prefix, "share", "tf-fastops")
    import tf_fastops as fo

    print(f"The binding for TensorFlow {fo.build_info()['tensorflow']} is {fo.library_path()}")


def run(parser: argparse.ArgumentParser, arguments: list[str] | None) -> None:
    """Run the command that the arguments choose. What a user can put right gets no traceback."""
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except ImportError as error:
        parser.exit(1, f"{error}\n")
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")
    except KeyboardInterrupt:
        parser.exit(1, "\ninterrupted\n")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="tf-fastops")
    add = parser.add_subparsers(dest="command", required=True).add_parser
    demo = add("demo", help="run all three op families on a photograph")
    demo.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's astronaut")
    demo.add_argument("--output", type=Path, default=Path("demo.png"), help="default: demo.png")
    demo.set_defaults(run=_demo)
    add("doctor", help="describe the installation, and try each op on each device").set_defaults(
        run=_doctor
    )
    add("build", help="build the binding for this TensorFlow ahead of time").set_defaults(
        run=_build
    )
    hdrnet.add_commands(add("hdrnet", help="learn a photographic edit, and apply it at any size"))
    run(parser, arguments)
