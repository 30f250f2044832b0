"""What `quantize_model` did."""

from dataclasses import dataclass
from typing import NamedTuple


class Change(NamedTuple):
    """Of one layer. `error` is relative: of its outputs if calibrated, else of its weights."""

    path: str
    format: str
    bytes_before: int
    bytes_after: int
    error: float
    calibrated: bool


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table. The bytes are those of all the model's weights."""

    changes: list[Change]
    left_in_float: list[tuple[str, str]]  # each layer's path, and why
    bytes_before: int
    bytes_after: int

    def __repr__(self) -> str:
        width = max(
            len(change.path) for change in [*self.changes, Change("model", "", 0, 0, 0, False)]
        )
        lines = [f"{'layer':{width}}  format {'bytes before':>15} {'after':>15}   error of"]
        for path, format, before, after, error, calibrated in self.changes:
            of = "outputs" if calibrated else "weights"
            lines.append(f"{path:{width}}  {format:6} {before:15,} {after:15,}  {error:.4f} {of}")
        lines.append(f"{'model':{width}}  {'':6} {self.bytes_before:15,} {self.bytes_after:15,}")
        lines += [f"left in float: {path}, as {why}" for path, why in self.left_in_float]
        return "\n".join(lines)
