"""Run benchmark suites, each in a process of its own that is held to the cores it is meant to have."""

import argparse
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import report

# Each suite's module and function, and whether it gets one core or all.
SUITES = {
    "queries": ("queries", "one_core", 1),
    "options": ("queries", "options", 1),
    "joins": ("joins", "joins", 1),
    "batches": ("batches", "batches", 1),
    "threads": ("queries", "all_cores", None),
    "builds": ("builds", "builds", None),
    "http": ("serving", "http", None),
    "edits": ("edits", "in_library", 1),
    "live": ("live", "over_http", None),
    "fleet": ("fleet", "fleet", None),
    "stalls": ("stalls", "stalls", None),
    "first": ("first_use", "first_use", None),
    "command": ("command", "command", None),
    "paper": ("paper", "measures", None),
    "ablation": ("parts", "ablation", None),
    "tradeoffs": ("parts", "tradeoffs", None),
    "gpu": ("gpu", "gpu", None),
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all but gpu and fleet by default")
    parser.add_argument("--data", type=Path, help="a folder with the real inputs; without it, stand-ins are generated")
    parser.add_argument("--only", nargs="+", help="the names of the workloads to run")
    parser.add_argument("--write", action="store_true", help="put the results in docs/; with --only, just those rows")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}")
    if options.here:
        module, function, _ = SUITES[options.here]
        for result in getattr(import_module(f"benchmarks.{module}"), function)(options):
            report.publish(result, options.write, options.only)
        return
    for name in options.suites or [name for name in SUITES if name not in ("gpu", "fleet")]:
        cores = sorted(os.sched_getaffinity(0))[: SUITES[name][2]]
        threads = dict.fromkeys(["OMP_NUM_THREADS", "IGL_NUM_THREADS"], str(len(cores)))
        command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "benchmarks"]
        subprocess.run([*command, *sys.argv[1:], "--here", name], env=os.environ | threads, check=True)


if __name__ == "__main__":
    main()
