#!/usr/bin/env python3
"""Checks `alloc-flame test --base` against published crates, which cargo downloads.

Usage: diff-real-crates.py PATH_TO_ALLOC_FLAME [upgrades|false-alarms]

upgrades      Two known savings must be found, and blamed on the right function.
false-alarms  indexmap's suite, a fifth of it random, is reviewed ten times against a commit that changes a comment.
              No metric may grow at all. Then one allocation is added, which must break the budget.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

REVIEWS = 10
NO_GROWTH = "[default]\ngrowth = { calls = 0, bytes = 0, reallocs = 0, peak = 0, leaked = 0 }\n"
UPGRADES = """
#[test]
fn indent() {
    let text = "a line of text\\n".repeat(100);
    std::hint::black_box(textwrap::indent(&text, "  "));
}

#[test]
fn clone_from() {
    let source: indexmap::IndexMap<u32, u32> = (0..100).map(|n| (n, n)).collect();
    let mut copy = source.clone();
    for _ in 0..100 {
        copy.clone_from(&source);
    }
}
"""


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def commit(folder: Path) -> None:
    run(folder, "git", "init", "--quiet")
    (folder / ".gitignore").write_text("target\n")
    run(folder, "git", "add", "--all")
    run(folder, "git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "commit", "-qm", "Step")


def write_crate(folder: Path, dependencies: str, code: str) -> None:
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "src/lib.rs").write_text(code)
    package = '[package]\nname = "user"\nversion = "0.1.0"\nedition = "2021"\n'
    (folder / "Cargo.toml").write_text(f"{package}[dependencies]\n{dependencies}\n")
    run(folder, "cargo", "generate-lockfile", "--quiet")


def review(binary: Path, folder: Path) -> tuple[int, list[dict[str, Any]]]:
    """The exit status of a review of the last commit, and the tests of its diff."""
    command = [str(binary), "test", "--base", "HEAD~1", "--out-dir", "target/review"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr + done.stdout)
    return done.returncode, json.loads((folder / "target/review/diff.json").read_text())["tests"]


def upgrades(binary: Path, folder: Path) -> bool:
    for textwrap, indexmap in (("0.13.4", "1.4.0"), ("0.14.0", "1.5.0")):
        write_crate(folder, f'textwrap = "={textwrap}"\nindexmap = "={indexmap}"', UPGRADES)
        commit(folder)
    expected = {"indent": ("indent", "indentation.rs"), "clone_from": ("clone", "map.rs")}
    tests = review(binary, folder)[1]
    is_met = len(tests) == len(expected)
    for test in tests:
        before, after = (test[side]["allocations"] + test[side]["reallocations"] for side in ("base", "head"))
        top = test["causes"][0]
        print(f"{test['name']}: {before} to {after} calls; {top['calls']:+} in {top['function']}", end="")
        print(f" at {top['file']}:{top['line']}")
        function, file = expected[test["name"]]
        is_met &= after < before and top["function"].endswith(f"::{function}") and top["file"].endswith(file)
    return is_met


def false_alarms(binary: Path, folder: Path) -> bool:
    write_crate(folder / "fetch", 'indexmap = "=2.15.0"', "")
    packages = json.loads(run(folder / "fetch", "cargo", "metadata", "--format-version=1"))["packages"]
    source = next(Path(package["manifest_path"]).parent for package in packages if package["name"] == "indexmap")
    crate = Path(shutil.copytree(source, folder / "indexmap"))
    (crate / "alloc-flame.toml").write_text(NO_GROWTH)
    commit(crate)
    code = crate / "src/map.rs"
    code.write_text("// Only a comment, which moves every line.\n" + code.read_text())
    commit(crate)
    alarms = 0
    for _ in range(REVIEWS):
        start = time.monotonic()
        status, tests = review(binary, crate)
        changes = [test["change"] for test in tests]
        counts = ", ".join(f"{changes.count(change)} {change}" for change in sorted(set(changes)))
        print(f"status {status} in {time.monotonic() - start:.0f} s: {counts}", flush=True)
        alarms += status != 0 or "changed" in changes

    start_of_clear = "pub fn clear(&mut self) {"
    code.write_text(code.read_text().replace(start_of_clear, start_of_clear + " drop(alloc::boxed::Box::new(1));", 1))
    commit(crate)
    status, tests = review(binary, crate)
    found = {f"{cause['file']}:{cause['line']}" for test in tests for cause in test["causes"][:1]}
    print(f"{alarms} false alarms in {REVIEWS} reviews; one added allocation: status {status}, at {sorted(found)}")
    return alarms == 0 and status == 1


def main() -> int:
    checks = {"upgrades": upgrades, "false-alarms": false_alarms}
    names = sys.argv[2:] or list(checks)
    if len(sys.argv) < 2 or not set(names) <= set(checks):
        sys.exit(__doc__)
    is_met = True
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            is_met &= checks[name](Path(sys.argv[1]).resolve(), Path(folder))
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
