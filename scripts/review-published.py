#!/usr/bin/env python3
"""Checks the verdict of `alloc-flame test --base` on published crates, which cargo downloads.

quiet    Reviews each crate with no change and with a comment added, in a shallow and a deep folder. No test may be
         reported as changed, and each must get a verdict.
planted  Plants one regression at a time in ten of the crates. Each must break `growth.calls = 0` or `growth.peak = 0`.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from published import CRATES, run, unpack

NO_GROWTH = "[default]\ngrowth = { calls = 0, bytes = 0, reallocs = 0, peak = 0, leaked = 0 }\n"
STRICT = '[default]\nscope = "library"\ngrowth = { calls = 0, peak = 0 }\n'
PLANTED = Path(__file__).with_name("planted")

# In each crate, the start of a function that its own tests reach. It is made to call `planted::work`.
HOSTS = {
    "strsim": ("src/lib.rs", "pub fn generic_levenshtein<"),
    "semver": ("src/parse.rs", "fn from_str("),
    "heck": ("src/lib.rs", "fn transform<"),
    "shlex": ("src/lib.rs", "pub fn split("),
    "itoa": ("src/lib.rs", "pub fn format<"),
    "arrayvec": ("src/array_string.rs", "pub fn push("),
    "slab": ("src/lib.rs", "pub fn try_remove("),
    "glob": ("src/lib.rs", "pub fn new(pattern"),
    "getopts": ("src/lib.rs", "pub fn new() -> Options"),
    "pico-args": ("src/lib.rs", "pub fn from_vec("),
}
MANIFEST_TAIL = """
[dependencies.helper]
path = "../helper"
[[test]]
name = "planted"
[[bin]]
name = "planted-tool"
path = "src/planted_tool.rs"
"""
MODULE = "crate/src/planted.rs"
# Each regression is one replacement in one file of the folder `planted`.
REGRESSIONS = {
    "one more call": (MODULE, "black_box(1_u8)", "black_box(Box::new(1_u8))"),
    "a smaller reserve": (MODULE, "with_capacity(64)", "with_capacity(8)"),
    "a block that is held longer": (MODULE, "drop(first);", "black_box(&first);"),
    "a static's initialiser": (MODULE, "|| boxes(1)", "|| boxes(2)"),
    "an embedded file among the tests": ("crate/tests/planted.txt", "a", "aa"),
    "a module outside the package": ("outside.rs", "= 1", "= 2"),
    "a dependency": ("helper/src/lib.rs", "0..1", "0..2"),
    "a returned iterator": (MODULE, "std::convert::identity", "std::string::String::from"),
    "an exported macro": (MODULE, "($text).len()", "($text).to_owned().len()"),
    "another crate's thread": (MODULE, "words.iter())", "words.iter().cloned())"),
    "a cache on disk that only the first run fills": (MODULE, "boxes(10)", "boxes(110)"),
    "a spawned binary": ("crate/src/planted_tool.rs", "0..1", "0..2"),
}


def git(folder: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=review", "-c", "user.email=review@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def copy(source: Path, to: Path) -> None:
    """The files get new times, so that cargo builds them again."""
    shutil.copytree(source, to, copy_function=shutil.copy, symlinks=True, dirs_exist_ok=True)


def commit(repository: Path, package: Path, budgets: str) -> None:
    (package / "alloc-flame.toml").write_text(budgets)
    run(package, "cargo", "generate-lockfile")
    for step in (["init", "--quiet"], ["add", "--all", "--force"], ["commit", "--quiet", "--message=Base"]):
        git(repository, *step)


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        sys.exit(f"{file} has no `{old}`")
    file.write_text(text.replace(old, new, 1))


class Reviewer:
    def __init__(self, tool: Path, folder: Path) -> None:
        self.tool, self.folder = tool, folder
        self.totals: Counter[str] = Counter()

    def findings(self, package: Path, title: str) -> dict[str, list[str]]:
        """Reviews the working tree. Gives the names of the tests that changed, lack a verdict, or are over budget."""
        out = self.folder / "review"
        shutil.rmtree(out, ignore_errors=True)
        for cache in self.folder.glob("target/alloc-flame/*/tmp/planted-cache"):
            cache.unlink()
        folders = [f"--target-dir={self.folder / 'target'}", f"--out-dir={out}"]
        said = run(package, self.tool, "test", "--base=HEAD", *folders)
        with (self.folder / "reviews.log").open("a") as log:
            log.write(f"== {title}\n{said}\n")
        if not (out / "diff.json").exists():
            return {"changed": [], "no verdict": ["the review failed"], "over budget": []}
        diff = json.loads((out / "diff.json").read_text())
        self.totals.update((test["change"] for test in diff["tests"]), reviews=1)
        incomplete = [test["name"] for test in diff["tests"] if test["change"] == "incomplete"]
        return {
            "changed": [test["name"] for test in diff["tests"] if test["change"] in ("changed", "added", "removed")],
            "no verdict": incomplete or (["the suite"] if diff["budgets"]["verdict"] == "unknown" else []),
            "over budget": [breach["name"] for breach in diff["budgets"]["broken"]],
        }

    def alarms(self, package: Path, title: str) -> Iterator[str]:
        findings = self.findings(package, title)
        return (f"{title}: {what}: {', '.join(names)}" for what, names in findings.items() if names)

    def quiet(self, source: Path) -> Iterator[str]:
        for depth in ("r", "a/much/deeper/folder/with a longer name"):
            package = self.folder / "trees" / depth
            copy(source, package)
            commit(package, package, NO_GROWTH)
            yield from self.alarms(package, f"{source.name}, no change, in {depth}")
            for file in package.glob("src/**/*.rs"):
                file.write_text(f"// A comment.\n{file.read_text()}")
            yield from self.alarms(package, f"{source.name}, a comment, in {depth}")

    def planted(self, source: Path) -> Iterator[str]:
        repository = self.folder / "trees/planted"
        package = repository / "crate"
        copy(source, package)
        copy(PLANTED, repository)
        manifest = (package / "Cargo.toml").read_text()
        (package / "Cargo.toml").write_text(manifest + MANIFEST_TAIL)
        name = source.name.rpartition("-")[0]
        replace(package / "tests/planted.rs", "THE_CRATE", name.replace("-", "_"))
        host, start = HOSTS[name]
        text = (package / host).read_text()
        body = text.index("{\n", text.index(start)) + 1
        (package / host).write_text(f"{text[:body]} crate::planted::work(); {text[body:]}")
        with (package / "src/lib.rs").open("a") as library:
            library.write("#[doc(hidden)]\npub mod planted;\n")
        commit(repository, package, STRICT)
        yield from self.alarms(package, f"{source.name}, nothing planted")
        for kind, (file, old, new) in REGRESSIONS.items():
            replace(repository / file, old, new)
            if self.findings(package, f"{source.name}, {kind}")["over budget"]:
                self.totals.update(caught=1)
            else:
                yield f"{source.name}: no budget was broken by {kind}"
            git(repository, "checkout", "--quiet", "--", file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=["quiet", "planted"])
    parser.add_argument("tool", metavar="ALLOC_FLAME", type=Path)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="outside any cargo workspace and git repository")
    parser.add_argument("names", metavar="CRATE", nargs="*", help="only these, by name")
    arguments = parser.parse_args()
    reviewer = Reviewer(arguments.tool.resolve(), arguments.folder.resolve())
    reviewer.folder.mkdir(parents=True, exist_ok=True)
    for crate in (crate for crates in CRATES.values() for crate in crates):
        name = crate.split("@")[0]
        if name not in (arguments.names or [name]) or arguments.check == "planted" and name not in HOSTS:
            continue
        shutil.rmtree(reviewer.folder / "trees", ignore_errors=True)
        check = reviewer.quiet if arguments.check == "quiet" else reviewer.planted
        problems = list(check(unpack(reviewer.folder, crate)))
        reviewer.totals.update(crates=1, problems=len(problems))
        print(crate, *problems, sep="\n  ", flush=True)
    print(", ".join(f"{count} {what}" for what, count in reviewer.totals.items()))
    return 1 if reviewer.totals["problems"] else 0


if __name__ == "__main__":
    sys.exit(main())
