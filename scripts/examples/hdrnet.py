"""HDRnet: learn a photographic edit from before and after pairs, and apply it at any size."""

import argparse
import sys
from pathlib import Path

import hdrnet_enhancing
import hdrnet_model
import hdrnet_pairs
import hdrnet_training
import keras
import options

import tf_fastops as fo


def _open_or_start(path: Path, guide: str | None) -> keras.Model:
    if path.suffix != ".keras":
        raise ValueError(f"--model is {path}; it must end in .keras")
    if not path.exists():
        model = hdrnet_model.build(guide or "curves")
        model.compile(keras.optimizers.Adam(), "mse")
        return model
    model = hdrnet_model.load(path)
    if guide and model.name != f"hdrnet_{guide}":
        raise ValueError(f"{path} does not have the {guide} guide; choose another --model")
    return model


def train(args: argparse.Namespace) -> None:
    keras.utils.set_random_seed(args.seed)
    model = _open_or_start(args.model, args.guide)
    training, held_out = (
        hdrnet_pairs.from_folder(args.folder) if args.folder else hdrnet_pairs.from_scikit_image()
    )
    print(f"Reading {len(training)} pairs to train on and {len(held_out)} to hold out")
    # All of them now, so that a bad file shows before the training does.
    samples = hdrnet_training.read_samples(training | held_out)
    parts = samples[: len(training)], samples[len(training) :]
    hdrnet_training.train(
        model,
        parts[0],
        args.model,
        steps=args.steps,
        batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        seed=args.seed,
    )
    hdrnet_training.report(model, held_out, [hdrnet_training.best_matrix(part) for part in parts])


def enhance(args: argparse.Namespace) -> None:
    sources = hdrnet_enhancing.plan(args.photos, args.output, args.overwrite)
    hdrnet_enhancing.enhance_files(hdrnet_model.load(args.model), sources)


def export(args: argparse.Namespace) -> None:
    if args.path.exists() and args.model.exists() and args.path.samefile(args.model):
        raise ValueError(f"{args.path} is the model itself; choose another path")
    format = "litert" if args.path.suffix.lower() == ".tflite" else "tf_saved_model"
    fo.export(hdrnet_model.load(args.model), args.path, format)
    print(f"Wrote {args.path} ({format})")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    default = " (default: %(default)s)"

    def command(name: str, help: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help)
        sub.add_argument("--model", type=Path, default="hdrnet.keras", help="its file" + default)
        return sub

    sub = command("train", "train a model, or resume one that exists")
    sub.set_defaults(run=train)
    sub.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds before/ and after/ (default: pairs made from scikit-image's photographs)",
    )
    sub.add_argument("--guide", choices=["curves", "pointwise"], help="(default: curves)")
    sub.add_argument("--steps", type=options.count, default=1500, help="in all" + default)
    sub.add_argument("--batch-size", type=options.count, default=4, help=default)
    sub.add_argument("--learning-rate", type=options.rate, default=1e-3, help="at first" + default)
    sub.add_argument("--seed", type=options.seed, default=0, help=default)

    sub = command("enhance", "apply a model to photographs of any size")
    sub.set_defaults(run=enhance)
    sub.add_argument("photos", nargs="+", type=Path, help="files or folders")
    sub.add_argument("--output", type=Path, default="enhanced", help="a folder" + default)
    sub.add_argument("--overwrite", action="store_true", help="replace earlier outputs")

    sub = command("export", "write a model that runs without tf-fastops")
    sub.set_defaults(run=export)
    sub.add_argument("path", type=Path, help="a .tflite file, or the folder for a SavedModel")
    return parser


def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("\ninterrupted")


if __name__ == "__main__":
    main()
