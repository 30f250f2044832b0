"""Turns measured rows into a Markdown table and a chart."""

import math
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def table_row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def header(gpu: bool) -> str:
    titles = (
        [
            "floor µs",
            "kernels µs",
            "× floor",
            "target",
            "in TF µs",
            "in XLA µs",
            "peak MB",
            "peers µs",
        ]
        if gpu
        else ["in TF ms", "speed-up", "target", "peers ms"]
    )
    return table_row("workload", *titles) + "\n" + table_row(*["---"] * (len(titles) + 1))


def _target(row: Row, met: bool) -> str:
    return "" if row["target"] is None else f"{row['target']:g}" + ("" if met else " missed")


def line(row: Row) -> str:
    if "floor" not in row:
        ratio = row["peers"].get(row["against"], math.nan) / row["tensorflow"]
        peers = ", ".join(f"{name} {time / 1e3:,.1f}" for name, time in row["peers"].items())
        target = _target(row, ratio >= row["target"])
        return table_row(
            row["name"],
            f"{row['tensorflow'] / 1e3:.2f}",
            f"{ratio:.3g} × {row['against']}",
            target,
            peers,
        )
    ratio = row["kernels"] / row["floor"]
    return table_row(
        row["name"],
        f"{row['floor']:,.0f}",
        f"{row['kernels']:,.0f}",
        f"{ratio:.2f}",
        _target(row, ratio <= (row["target"] or 0)),
        f"{row['tensorflow']:,.0f}" if "tensorflow" in row else "",
        f"{row['xla']:,.0f}" if "xla" in row else "",
        f"{row['peak_bytes'] / 1e6:,.0f}",
        ", ".join(f"{name} {time:,.0f}" for name, time in row.get("peers", {}).items()),
    )


def chart(rows: list[Row], title: str, path: Path) -> None:
    """Wall time through each framework, for the workloads that have peers."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.get("peers")][::-1]
    figure = Figure((8, 0.27 * len(rows) + 1.6), layout="constrained")
    axes = figure.subplots()
    own = {"kernels": "tf-fastops, kernels", "tensorflow": "tf-fastops", "xla": "tf-fastops + XLA"}
    timings = [{own[key]: row[key] for key in own if key in row} | row["peers"] for row in rows]
    names = dict.fromkeys(name for times in timings for name in times)
    for name, marker in zip(names, "*oXsD^v", strict=False):
        points = [(times[name], y) for y, times in enumerate(timings) if name in times]
        axes.scatter(*zip(*points, strict=True), label=name, marker=marker, zorder=2)
    axes.set_yticks(range(len(rows)), [row["name"] for row in rows], fontsize=8)
    axes.set(xscale="log", xlabel="µs a call (less is better)")
    axes.set_title(title, fontsize=9)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
