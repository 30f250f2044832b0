"""Draws each job's speed-up over its fastest peer."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from . import report


def draw(runs: list[dict[str, Any]], path: Path) -> None:
    """A panel for each run. An eager call has only a yardstick, and no peer, so it is left out."""
    panels = [
        (run["hardware"], rows)
        for run in runs
        if (rows := [row for row in run["rows"] if _has_peer(row)])
    ]
    if not panels:
        raise SystemExit("There is nothing to draw: no job was timed beside a peer.")
    heights = [len(rows) + 2 for _, rows in panels]
    figure = Figure((8, 0.24 * sum(heights) + 0.7), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, sharex=True, height_ratios=heights)
    for axes, (hardware, rows) in zip(grid[:, 0], panels, strict=True):
        ratios = [report.speed_up(row) or 0 for row in rows]
        colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios]
        bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
        peers = [next(iter(report.peer_times(row))) for row in rows]
        labels = [f"{ratio:.3g}× {peer}" for ratio, peer in zip(ratios, peers, strict=True)]
        axes.bar_label(bars, labels, padding=3, fontsize=7)
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
        axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6))
        axes.use_sticky_edges = False
        axes.margins(x=0.45)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.xaxis.set_minor_formatter("")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(hardware, fontsize=9)
    grid[-1, 0].set_xlabel("speed-up over the fastest peer")
    figure.savefig(path, dpi=110)


def _has_peer(row: report.Row) -> bool:
    return row["mode"] != "eager" and not row["failures"] and report.speed_up(row) is not None
