"""Types for command lines."""

import argparse
import math
from collections.abc import Callable


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number from {least} to {most}")
        return int(text)

    return whole_number


count = _whole_number(1, 2**31 - 1)
batch_size = _whole_number(1, 1024)
seed = _whole_number(0, 2**32 - 1)


def rate(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)
