"""The published crates on which the scripts try alloc-flame. Cargo downloads them."""

import os
import subprocess
import sys
from pathlib import Path

# No test of these contacts another host.
CRATES = {
    "text": ["strsim@0.11.1", "semver@1.0.23", "heck@0.5.0", "shlex@1.3.0", "itoa@1.0.11"],
    "containers": ["arrayvec@0.7.6", "bytes@1.7.1", "slab@0.4.9"],
    "files": ["tempfile@3.14.0", "walkdir@2.5.0", "glob@0.3.1", "memmap2@0.9.5"],
    "threads": ["crossbeam-utils@0.8.21", "threadpool@1.8.1", "parking@2.2.1"],
    "own harness": ["env_logger@0.10.2", "rusty-fork@0.3.0"],
    "async": ["async-channel@2.3.1", "async-lock@3.4.0", "tokio-test@0.4.4"],
    "proc-macro": ["rustversion@1.0.18", "indoc@2.0.5"],
    "-sys": ["lz4-sys@1.11.1+lz4-1.10.0", "dirs-sys@0.4.1"],
    "command line": ["getopts@0.2.21", "pico-args@0.5.0", "hexyl@0.16.0"],
    "property tests": ["crc32fast@1.4.2", "quickcheck@1.0.3", "arrayref@0.3.9"],
}


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    """Both of the command's streams, whatever its exit status."""
    environment = {**os.environ, "RUST_BACKTRACE": "0", "CARGO_INCREMENTAL": "0", **variables}
    done = subprocess.run(
        command, cwd=folder, env=environment, check=False, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )  # fmt: skip
    return done.stdout.decode(errors="replace")


def unpack(folder: Path, crate: str) -> Path:
    source = folder / crate.replace("@", "-")
    if not source.exists():
        said = run(folder, "cargo", "info", crate.split("+")[0])
        home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
        archive = next(home.glob(f"registry/cache/*/{source.name}.crate"), None)
        if archive is None:
            sys.exit(f"cargo did not download {crate}:\n{said}")
        subprocess.run(["tar", "--extract", "--no-same-owner", "--file", archive, "--directory", folder], check=True)
        # With the newest dependencies, the crates share most of their builds.
        (source / "Cargo.lock").unlink(missing_ok=True)
    return source
