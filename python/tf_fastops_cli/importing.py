"""Imports a command's code only when it runs, so that `--help` and `doctor` need none of it."""

import importlib
from types import ModuleType

_OF_THE_DEMO_EXTRA = ("matplotlib", "scipy", "skimage")


def command_module(name: str) -> ModuleType:
    importlib.import_module("tf_fastops")  # first, as it says what to do about TensorFlow
    try:
        return importlib.import_module(f"{__package__}.{name}")
    except ModuleNotFoundError as error:
        if (missing := str(error.name).partition(".")[0]) not in _OF_THE_DEMO_EXTRA:
            raise
        raise ImportError(
            f"This command needs {missing}: install tf-fastops with its `demo` extra."
        ) from None
