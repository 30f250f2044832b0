"""Turns the figures of jobs into lines of a Markdown table."""

import re
import statistics
from collections.abc import Iterator
from typing import Any

Row = dict[str, Any]
OURS = "tf-fastops"
COLUMNS = {
    "device": "device µs",
    "launches": "launches",
    "wall": "wall µs",
    "peak_bytes": "peak MB",
}


def table_row(*cells: str) -> str:
    return "| " + " | ".join(cells) + " |"


def table_head(*titles: str) -> str:
    return table_row(*titles) + "\n" + table_row(*["---"] * len(titles))


def times(row: Row) -> dict[str, float]:
    """By the clock that counts, and the fastest first."""
    clock = row["clock"]
    found = {name: each[clock] for name, each in row["figures"].items() if clock in each}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def peer_times(row: Row) -> dict[str, float]:
    return {name: time for name, time in times(row).items() if name != OURS}


def speed_up(row: Row) -> float | None:
    """Over the fastest peer."""
    ours, peers = times(row).get(OURS), peer_times(row)
    return min(peers.values()) / ours if ours and peers else None


def missed(row: Row) -> bool:
    ratio, most = speed_up(row), row["most_microseconds"]
    if ratio is None:
        return False
    ours = times(row)[OURS]
    too_slow = ratio * ours < row["least_speed_up"] * (ours - row["allowance"])
    return too_slow or (most is not None and ours > most)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.3g}" if value >= 1 else f"{value:.2f}"


def _target(row: Row) -> str:
    least, most, parts = row["least_speed_up"], row["most_microseconds"], []
    if least:
        parts.append(f"{least:g}" if least >= 1 else f"1/{1 / least:g}")
    if most is not None:
        parts.append(f"{most:g} µs")
    return " ".join(
        [", ".join(parts)] + ["missed"] * missed(row) + ["FAILED"] * bool(row["failures"])
    )


def _peer(name: str, row: Row) -> str:
    figures = row["figures"][name]
    peak = f" ({_number(figures['peak_bytes'] / 1e6)})" if "peak_bytes" in figures else ""
    return f"{name} {_number(figures[row['clock']])}{peak}"


HEAD = table_head("job", "clock", "speed-up", "target", *COLUMNS.values(), "peers µs (peak MB)")


def line(row: Row) -> str:
    ours, ratio = dict(row["figures"].get(OURS, {})), speed_up(row)
    if "peak_bytes" in ours:
        ours["peak_bytes"] /= 1e6
    return table_row(
        row["name"],
        row["clock"],
        "" if ratio is None else _number(ratio),
        _target(row).strip(),
        *(_number(ours[key]) if key in ours else "" for key in COLUMNS),
        ", ".join(_peer(name, row) for name in peer_times(row)),
    )


def failures(row: Row) -> Iterator[str]:
    """TensorFlow's errors start with a stack, and end with their cause."""
    for failure in row["failures"]:
        text = " ".join(failure.split())
        yield "    " + (text if len(text) < 500 else f"{text[:100]} ... {text[-400:]}")


def profile(row: Row) -> Iterator[str]:
    for name, launches, microseconds in row["figures"].get(OURS, {}).get("kernels", []):
        short = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", name)
        yield f"    {launches:5g} × {microseconds:8.1f} µs in all  {short[:90]}"


def worst(rows: list[Row], count: int) -> list[Row]:
    return sorted(filter(speed_up, rows), key=lambda row: speed_up(row) or 0)[:count]


def geometric_mean(rows: list[Row]) -> float:
    return statistics.geometric_mean(filter(None, map(speed_up, rows)))
