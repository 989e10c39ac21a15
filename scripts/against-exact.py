#!/usr/bin/env python3
"""Holds many runs of `collect --sample` against one exact run of the same command.

Without a command, it builds and runs the workload of collector/tests/fixtures/sampling, with and without a
LockedAllocator. The mean of each large site must be within 2% of its exact figure, and the stated margins must
hold in 95% of all runs. A site is large if its margin is at most 10% of its figure: 2% is then four standard
errors of the mean of 100 runs.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

METRICS = ("calls", "bytes", "reallocs", "frees", "leaked", "peak")
FIXTURES = Path(__file__).resolve().parent.parent / "collector/tests/fixtures"
SAMPLES_PER_SITE = 600

# By metric and site, a figure and its margin.
Figures = dict[tuple[str, str], tuple[int, int]]


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def record(tool: str, flags: list[str], command: list[str]) -> Figures:
    """The figures of each line."""
    figures: Figures = {}
    with tempfile.NamedTemporaryFile() as profile:
        run(tool, "collect", *flags, "-o", profile.name, "--", *command)
        for metric in METRICS:
            sites = json.loads(run(tool, "sites", profile.name, "--format=json", "--metric", metric))["sites"]
            for site in sites:
                name = f"{Path(site['file'] or '').name}:{site['line']} {site['function']} > {site['call']}"
                figures[metric, name] = (site["value"], site.get("margin") or 0)
    return figures


def compare(tool: str, flags: list[str], runs: int, command: list[str]) -> bool:
    exact = record(tool, [], command)
    sampled = [record(tool, flags, command) for _ in range(runs)]
    print(f"\n{' '.join(command)}\n{'metric':9}{'exact':>15}{'mean':>9}{'margin':>9}{'holds':>7}  site")
    large, worst, held, stated = 0, 0.0, 0, 0
    is_right = True
    for key, (truth, _) in sorted(exact.items()):
        found = [figures[key] for figures in sampled if key in figures]
        holds = sum(abs(value - truth) <= margin for value, margin in found)
        held, stated = held + holds, stated + len(found)
        if len(found) < runs or (margin := fmean(margin for _, margin in found) / truth) > 0.1:
            continue
        error = fmean(value for value, _ in found) / truth - 1
        large, worst = large + 1, max(worst, abs(error))
        # One site's share of runs is itself an estimate.
        is_right &= holds >= 0.95 * runs - 3 * math.sqrt(0.95 * 0.05 * runs)
        print(f"{key[0]:9}{truth:15,}{error:+9.2%}{margin:9.1%}{holds / runs:7.0%}  {key[1]}")
    print(f"{large} large figures, whose means are off by at most {worst:.2%} (target: 2%)")
    print(f"{held / max(stated, 1):.1%} of all {stated:,} stated margins hold (target: 95%)")
    sys.stdout.flush()
    return is_right and large > 0 and worst <= 0.02 and held >= 0.95 * stated


def workloads(interval: int) -> list[list[str]]:
    target = FIXTURES.parents[2] / "target/bench-kernel"
    names = ("sampling-plain", "sampling-locked")
    manifest = f"--manifest-path={FIXTURES / 'kernel/Cargo.toml'}"
    run("cargo", "build", "--release", manifest, f"--target-dir={target}", *(f"--bin={name}" for name in names))
    return [[str(target / "release" / name), str(interval), str(SAMPLES_PER_SITE), "all"] for name in names]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("alloc_flame")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--sample", type=int, default=512 << 10, metavar="BYTES")
    parser.add_argument("--backend", default="builtin")
    parser.add_argument("command", nargs="*", help="after --; it must allocate the same in every run")
    arguments = parser.parse_intermixed_args()
    flags = [f"--sample={arguments.sample}", f"--backend={arguments.backend}"]
    commands = [arguments.command] if arguments.command else workloads(arguments.sample)
    results = [compare(arguments.alloc_flame, flags, arguments.runs, command) for command in commands]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
