#!/usr/bin/env python3
"""Times `alloc-flame diff` on suites of 1,000 and 10,000 tests, and checks that its Markdown fits a comment.

Usage: diff-scaling.py PATH_TO_ALLOC_FLAME

Every test has ten stacks of twelve frames, and changes on a line of its own and on one that all share.
Every test also breaks a budget. Exits 1 if ten times the tests take more than fifteen times as long.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = (1_000, 10_000)
FORMATS = ("text", "markdown", "json", "svg")
REPEATS = 5
WORST_RATIO = 15
COMMENT_BYTES = 65_536
EXACT = {"complete": True, "lost_events": 0, "duplicate_events": 0, "cut_stacks": 0}


def profile(tests: int, extra: int) -> dict[str, object]:
    """A stored profile in which two stacks of each test make `extra` more calls."""
    strings: dict[str, int] = {}
    frames: dict[tuple[int, int, int, str, bool], int] = {}
    stacks: dict[tuple[int, int], int] = {}

    def push(caller: int, function: str, line: int, origin: str = "user") -> int:
        name, file = (strings.setdefault(text, len(strings)) for text in (function, "src/lib.rs"))
        frame = frames.setdefault((name, file, line, origin, False), len(frames))
        return stacks.setdefault((caller, frame), len(stacks) + 1)

    entries = []
    for test in range(tests):
        trunk = push(0, f"demo::tests::case_{test}", 1_000 + test)
        for depth in range(9):
            trunk = push(trunk, f"demo::layer_{depth}", 100 + depth)
        leaves = [push(trunk, f"demo::own_{test}", 100_000 + test)]
        leaves += [push(trunk, f"demo::shared_{leaf}", 200 + leaf) for leaf in range(9)]
        calls = [5 + extra] * 2 + [5] * 8
        sites = [
            {"stack": push(leaf, "alloc::vec::Vec<T>::push", 1, "std"), "allocations": count, "bytes": 8 * count}
            for leaf, count in zip(leaves, calls, strict=True)
        ]
        key = {"package": "demo", "kind": "lib", "binary": "demo", "name": f"tests::case_{test}"}
        coverage = {"calls": True, "sizes": True, "frees": True}
        entries.append(key | {"status": "passed", "coverage": coverage, "quality": EXACT, "sites": sites})
    return {
        "format": "alloc-flame-profile",
        "version": 1,
        "recording": {"source": "builtin", "unfiltered": True, "probes": [], "quality": EXACT, "warnings": []},
        "strings": list(strings),
        "frames": list(frames),
        "stacks": list(stacks),
        "tests": entries,
        "excerpts": {},
    }


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(binary: Path, folder: Path, tests: int, form: str) -> tuple[float, int]:
    """The processor time of one diff, and the size of its output."""
    start = processor_seconds()
    command = [str(binary), "diff", f"{tests}-0.json", f"{tests}-1.json", "--format", form]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode != 1:
        sys.exit(f"expected a broken budget, got status {done.returncode}: {done.stderr.decode()}")
    return processor_seconds() - start, len(done.stdout)


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    binary = Path(sys.argv[1]).resolve()
    is_met = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "alloc-flame.toml").write_text("default.growth.calls = 0\n")
        for tests in SIZES:
            for extra in (0, 1):
                (folder / f"{tests}-{extra}.json").write_text(json.dumps(profile(tests, extra)))
        for form in FORMATS:
            rounds = [[measure(binary, folder, tests, form) for tests in SIZES] for _ in range(REPEATS)]
            (small, _), (large, size) = (min(results) for results in zip(*rounds, strict=True))
            print(f"{form:9} {small:.3f} s, {large:.3f} s: {large / small:.1f} times; {size:,} bytes")
            is_met &= large / small <= WORST_RATIO and (form != "markdown" or size <= COMMENT_BYTES)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
