"""Times GPU kernels alone, against the time to move their bytes once."""

import harness

from .report import Row, table_head, table_row
from .workloads import Workload

HEAD = table_head("workload", "floor µs", "kernels µs", "× floor", "target", "peak MB")


def measure(workload: Workload, bandwidth: float) -> Row:
    case = workload.case
    row: Row = {"name": workload.name, "target": workload.target, "failures": []}
    try:
        outcome = harness.run_checked(case.native(case.data()), repeats=21)
    except Exception as error:
        return row | {"failures": [f"{type(error).__name__}: {error}"]}
    floor = case.floor_bytes() / bandwidth
    return row | {"floor": floor, "kernels": outcome.microseconds, "peak_bytes": outcome.peak_bytes}


def line(row: Row) -> str:
    if row["failures"]:
        return table_row(row["name"], "FAILED")
    ratio, target = row["kernels"] / row["floor"], row["target"]
    return table_row(
        row["name"],
        f"{row['floor']:,.0f}",
        f"{row['kernels']:,.0f}",
        f"{ratio:.2f}",
        "" if target is None else f"{target:g}" + " missed" * (ratio > target),
        f"{row['peak_bytes'] / 1e6:,.0f}",
    )
