"""Checks and times every workload, and prints a table."""

import argparse
import json
import os
import re
from pathlib import Path

from . import harness, report, workloads


def _cpu_name() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'}, {len(os.sched_getaffinity(0))} cores"


def _measure(workload: workloads.Workload, bandwidth: float, kernels_only: bool) -> report.Row:
    """`bandwidth` is 0 on the CPU."""
    case, data = workload.case, workload.case.data()
    row: report.Row = {
        "name": workload.name,
        "target": workload.target,
        "against": workload.against,
    }
    if bandwidth:
        outcome = harness.run_checked(case.native(data), repeats=21)
        row["floor"], row["kernels"] = case.floor_bytes() / bandwidth, outcome.microseconds
        row["peak_bytes"] = outcome.peak_bytes
    if not kernels_only:
        from . import frameworks

        row |= frameworks.measure(workload, data, bool(bandwidth))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: the GPU if there is one")
    parser.add_argument("--only", default="", metavar="REGEX", help="pick workloads by name")
    parser.add_argument("--kernels", action="store_true", help="GPU kernels alone: no TensorFlow")
    parser.add_argument("--scaling", action="store_true", help="the cost of ten times the input")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--chart", type=Path, help="also draw the comparison with peers here")
    options = parser.parse_args()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # the harness and peers share it

    gpu = "" if options.device == "cpu" else harness.gpu_name()
    if not gpu and (options.device == "gpu" or options.kernels):
        parser.error("that needs a GPU and a build with CUDA")
    if options.scaling:
        from . import scaling

        print(f"{gpu or _cpu_name()}\n")
        return scaling.report(bool(gpu), options.only)
    table = workloads.on_gpu() if gpu else workloads.on_cpu()
    table = [workload for workload in table if re.search(options.only, workload.name)]
    if not table:
        parser.error(f"no workload matches {options.only!r}")
    bandwidth = harness.copy_bandwidth() if gpu else 0
    hardware = f"{gpu}, copy {bandwidth / 1e6:.2f} TB/s" if gpu else _cpu_name()
    if gpu and not options.kernels:
        from . import frameworks

        hardware += f", a trivial tf.function {frameworks.call_overhead():.0f} µs"
    print(f"{hardware}\n\n{report.header(bool(gpu))}", flush=True)

    rows = []
    for workload in table:
        try:
            rows.append(_measure(workload, bandwidth, options.kernels))
            print(report.line(rows[-1]), flush=True)
        except RuntimeError as error:
            print(f"| {workload.name} | FAILED: {error} |", flush=True)
    if options.json:
        options.json.write_text(json.dumps({"hardware": hardware, "rows": rows}, indent=1))
    if options.chart:
        report.chart(rows, hardware, options.chart)
    if len(rows) < len(table):
        raise SystemExit(f"{len(table) - len(rows)} workloads failed")


main()
