"""Enhances files, and writes each in its own format, colour space and bit depth."""

import argparse
import concurrent.futures
import os
import sys
from pathlib import Path

import numpy as np

from tf_fastops.models import HDRnet

from .. import photos
from ..files import identity, is_marked, mark
from ..progress import Progress
from . import stored
from .folders import photos_in

# Most of the time goes to codecs that use one core. Each thread holds a photograph in memory.
_THREADS = min(len(os.sched_getaffinity(0)), 4)


def _enhanced(model: HDRnet, photo: photos.Photo) -> np.ndarray:
    pages = [
        model(page[None]).numpy()[0] for page in np.split(photo.pixels, len(photo.contents.pages))
    ]
    return np.concatenate(pages) if pages[1:] else pages[0]


def _sources(inputs: list[Path], folder: Path, problems: list[str]) -> dict[Path, Path]:
    """The photograph for each output."""
    sources: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            root, found = path, photos_in(path, problems, leave_out=folder)
        elif path.suffix.lower() in photos.SUFFIXES:
            root, found = path.parent, [path]
        else:
            problems.append(f"{path} is not a folder, or a {photos.FORMATS} file")
            continue
        for photo in found:
            if sources.setdefault(output := folder / photo.relative_to(root), photo) != photo:
                raise ValueError(f"{sources[output]} and {photo} would both be written to {output}")
    return sources


def _check_that_nothing_is_lost(sources: dict[Path, Path], options: argparse.Namespace) -> None:
    originals = {identity(photo) for photo in sources.values() if photo.exists()}
    folders = [path.resolve() for path in options.photos if path.is_dir()]
    for output in filter(Path.exists, sources):
        if identity(output) in originals:
            raise ValueError(f"{output} is one of the inputs; choose another --output")
        among_inputs = any(map(output.parent.resolve().is_relative_to, folders))
        if options.overwrite and among_inputs and not is_marked(output):
            raise ValueError(
                f"{output} lies among the inputs, and may be an original; "
                "move it, or choose another --output"
            )


def _enhance_files(
    model: HDRnet, sources: dict[Path, Path], options: argparse.Namespace
) -> list[str]:
    """What went wrong. One bad file does not stop the others."""

    def problem_with(output: Path) -> str | None:
        try:
            photo = photos.read(sources[output])
            edit = _enhanced(model, photo)
            if lost := photos.write(photo, edit, output, options.srgb, options.allow_loss):
                print(f"{output} lacks the original's {', '.join(lost)}", file=sys.stderr)
            mark(output)
        except (ValueError, OSError) as error:
            return str(error)
        return None

    progress, problems = Progress(len(sources), "photograph"), []
    threads = concurrent.futures.ThreadPoolExecutor(_THREADS)
    try:
        for problem in threads.map(problem_with, sources):
            problems += [problem] if problem else []
            progress.advance()
    finally:
        threads.shutdown(cancel_futures=True)
    return problems


def run(options: argparse.Namespace) -> None:
    problems: list[str] = []
    if options.output.exists() and not options.output.is_dir():
        raise ValueError(f"--output is {options.output}, which is not a folder")
    if sources := _sources(options.photos, options.output, problems):
        _check_that_nothing_is_lost(sources, options)
        due = {to: path for to, path in sources.items() if options.overwrite or not to.exists()}
        if done := len(sources) - len(due):
            print(
                f"Passing over {done} that {options.output} already has; --overwrite replaces them"
            )
        failures = _enhance_files(stored.as_hdrnet(stored.load(options.model)), due, options)
        print(f"Wrote {len(due) - len(failures)} of {len(due)} to {options.output}")
        problems += failures
    elif not problems:
        raise ValueError(f"no photographs in {', '.join(map(str, options.photos))}")
    if problems:
        raise ValueError("\n".join(problems))
