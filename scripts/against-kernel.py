#!/usr/bin/env python3
"""Says who owns a command's resident memory at its peak, as one row of a table.

usage: against-kernel.py COMMAND [ARGUMENT...]

The row is that of the largest process, at the largest moment of `collect --every`. GNU time gives the kernel's
peak. Set ALLOC_FLAME to the binary to try.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

BINARY = os.environ.get("ALLOC_FLAME", "alloc-flame")
COLUMNS = ["kernel's peak", "largest moment", "blocks", "kept", "stacks", "files", "recorder", "no owner", "explained", "unexplained_bytes"]  # fmt: skip


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        profile, peak_file = Path(folder, "profile.json"), Path(folder, "peak")
        timed = ["time", "--format=%M", f"--output={peak_file}", *sys.argv[1:]]
        subprocess.run([BINARY, "collect", "--every=10ms", "-o", profile, "--", *timed], check=True)
        report = json.loads(subprocess.check_output([BINARY, "render", profile, "--format=json"]))
        peak = int(peak_file.read_text()) * 1024

    moments = [
        (moment["resident"], test)
        for test in report["tests"]
        for moment in test.get("history", {}).get("moments", [])
        if "unexplained" in (moment["resident"] or {})
    ]
    if not moments:
        sys.exit("no moment has figures: the command was too short, or its allocations could not be seen")
    resident, test = max(moments, key=lambda pair: pair[0]["total"])
    parts = [resident[key] for key in ("kept", "stacks", "files", "recorder", "unexplained")]
    # A live block need not be resident, so the blocks' share is what the other owners leave.
    blocks = resident["total"] - sum(parts)
    # What the process gained between that moment and its peak counts as not explained.
    explained = (resident["total"] - resident["unexplained"]) / max(peak, resident["total"])
    cells = [f"{size / 1e6:,.1f}" for size in (peak, resident["total"], blocks, *parts)]
    at_least = "unknown" if test["unexplained_bytes"] is None else f"{test['unexplained_bytes'] / 1e6:,.1f}"
    print("| program |", " | ".join(COLUMNS), "|")
    print(f"| {test['name']} |", " | ".join(cells), f"| {explained:.1%} | {at_least} |")


if __name__ == "__main__":
    main()
