#!/usr/bin/env python3
"""Holds `alloc-flame test` against Valgrind's DHAT, on the crate in the current folder.

Usage: against-dhat.py ALLOC_FLAME

It profiles the suite twice. For each single-threaded test that gave the same numbers both times, it
compares `calls` with DHAT's count of blocks below `test::__rust_begin_short_backtrace`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

START = re.compile(r"test::__rust_begin_short_backtrace|4test28_?__rust_begin_short_backtrace")
RUNNING = re.compile(r"Running .*\((.*/([^/]+)-[0-9a-f]{16})\)")
PROFILE = "target/alloc-flame/profile.json"

Entry = dict[str, Any]


def run(*command: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "RUST_BACKTRACE": "0"}
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace", env=environment)


def profile(tool: str) -> tuple[list[Entry], dict[str, str]]:
    """The suite's entries, and the path of each test binary."""
    binaries = {name: path for path, name in RUNNING.findall(run(tool, "test").stderr)}
    return json.loads(run(tool, "render", PROFILE, "--format=json").stdout)["tests"], binaries


def threaded_tests(tool: str) -> set[str]:
    stacks = run(tool, "render", PROFILE, "--format=folded", "--full").stdout.splitlines()
    return {stack.split(";")[0].split(" [")[0] for stack in stacks if not START.search(stack)}


def dhat_calls(binary: str, names: list[str]) -> Counter[str]:
    """Blocks by the test function that follows libtest's start."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "dhat.json")
        flags = ["--tool=dhat", "--num-callers=500", f"--dhat-out-file={output}"]
        run("valgrind", *flags, binary, "--exact", "--nocapture", "--test-threads=1", *names)
        data = json.loads(output.read_text(errors="replace"))
    calls: Counter[str] = Counter()
    for point in data["pps"]:
        frames = [data["ftbl"][index] for index in reversed(point["fs"])]
        starts = [index for index, frame in enumerate(frames) if START.search(frame)]
        if starts:
            wrappers = (re.search(r": \w+::(\S+?)::\{\{closure\}\}", frame) for frame in frames[starts[0] :])
            name = next((found[1] for found in wrappers if found), "")
            calls[names[0] if len(names) == 1 else name] += point["tbk"]
    return calls


def main() -> int:
    tool = sys.argv[1]
    (first, _), (second, binaries) = profile(tool), profile(tool)
    threaded = threaded_tests(tool)
    ran = [test for test in second if test["status"] != "ignored"]
    varying = [test["name"] for test, again in zip(first, second, strict=True) if test != again]
    by_binary: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for test in ran:
        if test["name"] not in varying and test["name"] not in threaded:
            by_binary[test["binary"].replace("-", "_")][test["name"]] = test["allocations"] + test["reallocations"]

    differing = []
    for binary, ours in by_binary.items():
        together = dhat_calls(binaries[binary], list(ours))
        for name, calls in ours.items():
            # Tests in one process share lazy statics, so a difference is checked with the test alone.
            if together[name] != calls and (alone := dhat_calls(binaries[binary], [name])[name]) != calls:
                differing.append(f"{binary} {name}: {calls} calls, DHAT {alone}")

    compared = sum(len(tests) for tests in by_binary.values())
    print(f"{len(ran)} tests profiled; {len(varying)} vary between runs; {len(threaded)} have threads")
    print(f"{compared - len(differing)} of the other {compared} equal DHAT", *differing, sep="\n")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
