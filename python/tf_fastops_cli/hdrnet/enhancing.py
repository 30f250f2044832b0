"""Enhances files, and writes each in its own format and bit depth."""

import argparse
import concurrent.futures
import dataclasses
import os
from pathlib import Path

import numpy as np

from tf_fastops.models import HDRnet

from .. import photos
from ..files import identity
from ..progress import Progress
from . import stored
from .folders import photos_in

# Most of the time goes to codecs that use one core. Each thread holds a photograph in memory.
_THREADS = min(len(os.sched_getaffinity(0)), 4)


def enhanced(model: HDRnet, pixels: np.ndarray) -> np.ndarray:
    result = model(pixels[None]).numpy()[0]
    return np.clip(result, 0, 1) if result.dtype.kind == "f" else result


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


def _check_that_nothing_is_lost(sources: dict[Path, Path], overwrite: bool) -> None:
    originals = {identity(photo) for photo in sources.values() if photo.exists()}
    for output in filter(Path.exists, sources):
        if identity(output) in originals:
            raise ValueError(f"{output} is one of the inputs; choose another --output")
        if not overwrite:
            raise ValueError(f"{output} exists; pass --overwrite, or choose another --output")


def _enhance_files(model: HDRnet, sources: dict[Path, Path]) -> list[str]:
    """What went wrong. One bad file does not stop the others."""

    def problem_with(output: Path) -> str | None:
        try:
            photo = photos.read(sources[output])
            photos.write(dataclasses.replace(photo, pixels=enhanced(model, photo.pixels)), output)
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
        _check_that_nothing_is_lost(sources, options.overwrite)
        failures = _enhance_files(stored.as_hdrnet(stored.load(options.model)), sources)
        print(f"Wrote {len(sources) - len(failures)} of {len(sources)} to {options.output}")
        problems += failures
    elif not problems:
        raise ValueError(f"no photographs in {', '.join(map(str, options.photos))}")
    if problems:
        raise ValueError("\n".join(problems))
