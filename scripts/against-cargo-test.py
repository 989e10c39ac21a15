#!/usr/bin/env python3
"""Holds `alloc-flame test` against `cargo test` on published crates, which cargo downloads.

Each test must have the same outcome under both, and each one that ran must have figures. Sources, builds, logs and
cargo's outcomes stay in FOLDER, so a second run only repeats `alloc-flame test`, on warm builds.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from published import CRATES, run, unpack

TARGET = re.compile(r"^ +(?:Running .*/([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$", re.MULTILINE)
RESULT = re.compile(r"test ([^\n]+?)(?: - should panic| - (compile fail|compile))? \.\.\. (ok|FAILED|ignored)")
STATUSES = {"ok": "passed", "FAILED": "failed", "ignored": "ignored"}

# How often each (target, test, status) came up. A library and a binary can share a name.
Outcomes = Counter[tuple[str, str, str]]


def cargo_outcomes(source: Path, selection: str) -> Outcomes:
    log = source.with_name(f"{source.name}.cargo{selection}.log")
    if not log.exists():
        cargo = ["cargo", "test", "--no-fail-fast", f"--target-dir={source.parent / 'target'}"]
        # A plain `cargo test` builds the examples too.
        run(source, *cargo, "--no-run", CARGO_PROFILE_DEV_DEBUG="false")
        log.write_text(run(source, *cargo, selection, CARGO_PROFILE_DEV_DEBUG="false"))
    outcomes: Outcomes = Counter()
    _, *parts = TARGET.split(log.read_text())
    for binary, library, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        target = binary or library
        if re.search(r"^running \d+ tests?$", text, re.MULTILINE):
            # A test that starts its own binary again is printed twice.
            found = RESULT.findall(text) if library else set(RESULT.findall(text))
            for name, is_only_compiled, word in found:
                outcomes[target, name, "only compiled" if is_only_compiled and word == "ok" else STATUSES[word]] += 1
        else:
            outcomes[target, target, "failed" if "error: test failed" in text else "passed"] += 1
    return outcomes


def our_outcomes(tool: Path, source: Path, flags: list[str]) -> tuple[Outcomes, list[str], list[str]]:
    """The outcomes, the tests that ran and have no figures, and those whose figures are marked as incomplete."""
    out = source.with_name(f"{source.name}.out")
    profile = out / "profile.json"
    profile.unlink(missing_ok=True)
    said = run(source, tool, "test", *flags, f"--target-dir={source.parent / 'target'}", f"--out-dir={out}")
    source.with_name(f"{source.name}.alloc-flame{''.join(flags)}.log").write_text(said)
    outcomes: Outcomes = Counter()
    if not profile.exists():
        return outcomes, [], []
    lacking, incomplete = [], []
    rendered = subprocess.run([tool, "render", profile, "--format=json"], check=True, capture_output=True)
    for test in json.loads(rendered.stdout)["tests"]:
        target = test["binary"].replace("-", "_")
        name = target if test["name"] == test["binary"] else re.sub(r"\) #\d+$", ")", test["name"])
        is_only_compiled = any("only compiled" in note for note in test["notes"])
        outcomes[target, name, "only compiled" if is_only_compiled else test["status"]] += 1
        if test["status"] != "ignored" and test["calls"] is None:
            lacking.append(name)
        elif test["complete"] is False:
            incomplete.append(f"incomplete: {name}: {' '.join(test['notes'])}")
    return outcomes, lacking, incomplete


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", metavar="ALLOC_FLAME", type=Path)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="outside any cargo workspace")
    parser.add_argument("names", metavar="CRATE", nargs="*", help="only these, by name")
    parser.add_argument("--doc", action="store_true", help="compare the doctests instead")
    arguments = parser.parse_intermixed_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    totals: Counter[str] = Counter()
    for kind, crate in ((kind, crate) for kind, crates in CRATES.items() for crate in crates):
        if arguments.names and crate.split("@")[0] not in arguments.names:
            continue
        source = unpack(folder, crate)
        theirs = cargo_outcomes(source, "--doc" if arguments.doc else "--tests")
        ours, lacking, incomplete = our_outcomes(arguments.tool.resolve(), source, ["--doc"] if arguments.doc else [])
        problems = [f"only cargo: {' '.join(outcome)}" for outcome in theirs - ours]
        problems += [f"only alloc-flame: {' '.join(outcome)}" for outcome in ours - theirs]
        problems += [f"no figures: {name}" for name in lacking]
        problems += [] if theirs or arguments.doc else ["cargo ran no test"]
        statuses = Counter(status for _, _, status in theirs.elements())
        totals.update(statuses, crates=1, incomplete=len(incomplete), problems=len(problems))
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        print(f"{crate} ({kind}): {counts}", *problems, *incomplete, sep="\n  ", flush=True)
    print(", ".join(f"{count} {what}" for what, count in totals.items()))
    return 1 if totals["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
