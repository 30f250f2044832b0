"""Quantises a language model, and compares it with the float model and with Keras's own."""

import argparse
import ast
import importlib
import pydoc_data.topics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hub_models
import keras
import numpy as np
import tensorflow as tf

import tf_fastops as fo

# Every Python has two texts. Its language reference calibrates, and these docstrings measure.
MODULES = "argparse decimal difflib doctest heapq pdb random timeit"
BATCH = 4
METHODS = ("keras", "uncalibrated", "calibrated")


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=__doc__)
    add = result.add_argument
    add("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="name or folder")
    add("--weights", choices=["int4", "int8", "mxfp4"], default="int4")
    add("--activations", choices=["int8"])
    add("--group-size", type=int, default=32, help="0 for one scale a row")
    add("--calibration", type=Path, metavar="TEXT", help="default: Python's language reference")
    add("--evaluation", type=Path, metavar="TEXT", help="default: some of Python's docstrings")
    add("--length", type=positive, default=512, help="of a sequence, in tokens")
    add("--sequences", type=positive, nargs=2, default=[16, 4], help="the most of each text")
    add("--prompt", default="The capital of France is")
    add("--new-tokens", type=positive, default=32, help="to generate")
    add("--methods", nargs="+", choices=METHODS, default=METHODS)
    return result


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def texts(options: argparse.Namespace) -> list[str]:
    reference = "\n".join(pydoc_data.topics.topics.values())
    docstrings = "\n".join(str(importlib.import_module(name).__doc__) for name in MODULES.split())
    turtle = Path(pydoc_data.__file__).parents[1] / "turtle.py"  # importing it would need Tk
    docstrings += f"\n{ast.get_docstring(ast.parse(turtle.read_bytes()), clean=False)}"
    defaults = {"calibration": reference, "evaluation": docstrings}
    for name in defaults:
        if path := getattr(options, name):
            try:
                data = path.read_bytes()
                is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
                defaults[name] = "\n".join(
                    data.decode("utf-16" if is_wide else "utf-8-sig").splitlines()
                )
            except (OSError, UnicodeError) as error:
                raise SystemExit(f"Cannot read --{name} {path}: {error}") from None
    if defaults["calibration"] == defaults["evaluation"]:
        raise SystemExit("--calibration and --evaluation are one text, which would flatter.")
    return list(defaults.values())


def batches(ids: list[int], length: int, most: int) -> list[dict[str, np.ndarray]]:
    """Sequences that are spread over the text."""
    if len(ids) < 2:
        raise SystemExit("A text needs at least two tokens.")
    length = min(length, len(ids))
    starts = np.linspace(0, len(ids) - length, min(most, len(ids) // length), dtype=int)
    rows = np.array([ids[at : at + length] for at in starts], np.int32)
    parts = np.split(rows, range(BATCH, len(rows), BATCH))
    return [{"token_ids": part, "padding_mask": np.ones(part.shape, bool)} for part in parts]


def log_probabilities(model: keras.Model, evaluation: list[Any]) -> list[tf.Tensor]:
    return [tf.nn.log_softmax(row[:-1]) for batch in evaluation for row in model(batch)]


def quality(own: list[tf.Tensor], exact: list[tf.Tensor], evaluation: list[Any]) -> list[float]:
    """The KL divergence from the float model, and the perplexity."""
    divergences = [tf.reduce_sum(tf.exp(p) * (p - q), -1) for p, q in zip(exact, own, strict=True)]
    rows = [row for batch in evaluation for row in batch["token_ids"]]
    chosen = [tf.gather(q, row[1:], batch_dims=1) for q, row in zip(own, rows, strict=True)]
    return [float(np.mean(divergences)), float(np.exp(-np.mean(chosen)))]


def generate(model: keras.Model, prompt: list[int], new_tokens: int) -> tuple[list[int], float]:
    """The tokens, and how many come in a second, apart from reading the prompt."""
    ids = np.array([prompt + [0] * (new_tokens + 1)], np.int32)

    def run(given: int) -> tuple[float, list[int]]:
        inputs = {"token_ids": ids, "padding_mask": np.arange(ids.size)[None] < given}
        start = time.perf_counter()
        outputs = model.generate(inputs, stop_token_ids=None)
        return time.perf_counter() - start, outputs["token_ids"][0].tolist()

    _, tokens = run(len(prompt))  # this compiles
    one, more = (min(run(given)[0] for _ in range(2)) for given in (ids.size - 1, len(prompt)))
    return tokens, new_tokens / (more - one)


def main() -> None:
    options = parser().parse_args()
    given, folder = texts(options), hub_models.folder_of(options.model)
    tokenizer = hub_models.load_tokenizer(folder)
    calibration, evaluation = (
        batches(tokenizer.encode(text).ids, max(options.length, 2), most)
        for text, most in zip(given, options.sequences, strict=True)
    )
    if not (prompt := tokenizer.encode(options.prompt).ids):
        raise SystemExit("--prompt is empty.")
    packing = {"activations": options.activations, "group_size": options.group_size or None}
    keras_mode = "int8" if options.weights == "int8" else "int4"
    methods: dict[str, Callable[[keras.Model], Any]] = {
        "float": lambda model: None,
        "keras": lambda model: model.quantize(keras_mode),
        "uncalibrated": lambda model: fo.quantize_model(model, options.weights, **packing),
        "calibrated": lambda model: fo.quantize_model(
            model, options.weights, **packing, calibration=calibration
        ),
    }
    warnings.filterwarnings("ignore", module="keras|examples|__main__")  # each layer that it skips
    exact: list[tf.Tensor] = []
    rows = []
    for name in ["float", *options.methods]:
        model = hub_models.load_model(folder)
        start = time.perf_counter()
        methods[name](model)
        seconds = time.perf_counter() - start
        own = log_probabilities(model, evaluation)
        exact = exact or own
        divergence, perplexity = quality(own, exact, evaluation)
        tokens, speed = generate(model, prompt, options.new_tokens)
        size = sum(weight.nbytes for weight in model.get_weights()) / 1e6
        print(f"{name}: {tokenizer.decode(tokens)!r}", flush=True)
        figures = f"{size:7.1f} {divergence:8.4f} {perplexity:11.2f} {speed:9.1f} {seconds:14.0f}"
        rows.append(f"{name:13} {figures}")
    print(f"\n{'':13}      MB       KL  perplexity  tokens/s  s to quantise", *rows, sep="\n")


if __name__ == "__main__":
    main()
