"""Checks and times jobs beside their peers, and prints a table."""

import argparse
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import harness

from . import report

Run = dict[str, Any]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    other = parser.add_mutually_exclusive_group().add_argument
    other("--sweep", action="store_true", help="shapes drawn at random, beside XLA")
    other("--kernels", action="store_true", help="GPU kernels alone: no TensorFlow")
    other("--scaling", action="store_true", help="the cost of ten times the input")
    other("--load", type=Path, nargs="+", metavar="JSON", help="show saved jobs, and run nothing")
    sweep = parser.add_argument_group("for --sweep").add_argument
    sweep("--seed", type=int, default=0)
    sweep("--jobs", type=int, default=64, metavar="N")
    sweep("--family", default="scatter", choices=["scatter", "bilateral", "hadamard"])
    sweep("--variant", default="plain", choices=["plain", "no-xla", "bfloat16", "segments"])
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: the GPU if there is one")
    parser.add_argument("--only", default="", metavar="REGEX", help="pick rows by name")
    parser.add_argument("--threads", type=int, metavar="N", help="run on N cores; default: all")
    parser.add_argument("--profile", action="store_true", help="list our GPU kernels for each job")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--chart", type=Path, help="also draw the jobs' speed-ups here")
    return parser


def _cpu_name() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'}, {len(os.sched_getaffinity(0))} cores"


def _chosen(table: Iterable[Any], only: str) -> list[Any]:
    if not (chosen := [entry for entry in table if re.search(only, entry.name)]):
        raise SystemExit(f"No row matches {only!r}.")
    return chosen


def _record(
    hardware: str,
    head: str,
    rows: Iterable[report.Row],
    line: Callable[[report.Row], str],
    options: argparse.Namespace,
) -> Run:
    """Prints and saves each row as it comes, so that a run that is cut short loses nothing."""
    run: Run = {"hardware": hardware, "rows": []}
    print(f"{hardware}\n\n{head}", flush=True)
    for row in rows:
        run["rows"].append(row)
        kernels = report.profile(row) if options.profile and not options.kernels else ()
        print(line(row), *report.failures(row), *kernels, sep="\n", flush=True)
        if options.json:
            options.json.write_text(json.dumps(run))
    return run


def _load(path: Path, options: argparse.Namespace) -> Run:
    run = json.loads(path.read_text())
    if not all("figures" in row for row in run["rows"]):
        raise SystemExit(f"{path} does not hold jobs; --load cannot show kernel rows.")
    rows = [row for row in run["rows"] if re.search(options.only, row["name"])]
    return _record(run["hardware"], report.HEAD, rows, report.line, options)


def _run_kernels(gpu: str, options: argparse.Namespace) -> Run:
    from . import kernels, workloads

    table, bandwidth = _chosen(workloads.on_gpu(), options.only), harness.copy_bandwidth()
    rows = (kernels.measure(workload, bandwidth) for workload in table)
    hardware = f"{gpu}, copy {bandwidth / 1e6:.2f} TB/s"
    return _record(hardware, kernels.HEAD, rows, kernels.line, options)


def _run_jobs(gpu: str, options: argparse.Namespace) -> Run:
    from . import contest, frameworks, jobs, sweep

    if not frameworks.TensorFlow(bool(gpu)).available():
        raise SystemExit("TensorFlow sees no GPU. Run tf-fastops doctor, or pass --device cpu.")
    if options.sweep:
        table = sweep.jobs(options.family, options.variant, options.seed, options.jobs, bool(gpu))
    else:
        table = jobs.on_gpu() if gpu else jobs.on_cpu()
    settings = contest.Settings(bool(gpu), brief=options.sweep, profile=options.profile)
    rows = contest.run(_chosen(table, options.only), settings)
    run = _record(gpu or _cpu_name(), report.HEAD, rows, report.line, options)
    if options.sweep:
        worst = map(report.line, report.worst(run["rows"], 5))
        print("\nThe worst jobs\n", report.HEAD, *worst, sep="\n")
        print(f"\nGeometric mean of the speed-ups: {report.geometric_mean(run['rows']):.2f}")
    print(f"\n{sum(map(report.missed, run['rows']))} of {len(run['rows'])} missed a target.")
    return run


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.chart and (options.kernels or options.scaling):
        parser.error("--chart draws jobs, which --kernels and --scaling do not run")
    if options.threads is not None:
        cores = sorted(os.sched_getaffinity(0))
        if not 1 <= options.threads <= len(cores):
            parser.error(f"--threads is {options.threads}; this process has {len(cores)} cores")
        os.sched_setaffinity(0, cores[: options.threads])  # each library sizes its pools by this
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # the harness and peers share it

    if options.load:
        runs = [_load(path, options) for path in options.load]
    else:
        gpu = "" if options.device == "cpu" else harness.gpu_name()
        if not gpu and (options.device == "gpu" or options.kernels):
            parser.error("that needs a GPU and a build with CUDA")
        if options.scaling:
            from . import scaling

            print(f"{gpu or _cpu_name()}\n")
            return scaling.report(bool(gpu), options.only)
        runs = [(_run_kernels if options.kernels else _run_jobs)(gpu, options)]
    if options.chart:
        from . import chart

        chart.draw(runs, options.chart)
    if failed := sum(bool(row["failures"]) for run in runs for row in run["rows"]):
        raise SystemExit(f"{failed} rows failed.")


if __name__ == "__main__":
    main()
