"""Shows progress: a bar on a terminal, and a few lines in a pipe."""

import sys

import keras

_LINES = 5


class Progress:
    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._bar = keras.utils.Progbar(total, unit_name=unit) if sys.stdout.isatty() else None

    def advance(self, **figures: float) -> None:
        self._done += 1
        if self._bar:
            self._bar.stateful_metrics = set(figures)  # as they are, not averaged
            self._bar.update(self._done, list(figures.items()))
        elif self._done * _LINES % self._total < _LINES:
            notes = (f", {name} {value:.1f}" for name, value in figures.items())
            print(f"  {self._unit} {self._done} of {self._total}", *notes, sep="", flush=True)
