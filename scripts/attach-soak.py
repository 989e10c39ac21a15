#!/usr/bin/env python3
"""Attaches to busy programs again and again, and kills a fifth of the collectors at a random moment.

    scripts/attach-soak.py ALLOC_FLAME [CYCLES [PROGRAM...]]

The programs are `c`, `python` and `tokio`. Each checks its own results, and must answer after every cycle.
"""

import random
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 30

PYTHON = """
import hashlib, json, os, sys, threading, time, zlib
rounds = [0] * 4
def work(number):
    value = [{"name": str(item) * 300, "number": item / 8} for item in range(200)]
    digest = hashlib.sha1(json.dumps(value).encode()).digest()
    while True:
        text = zlib.decompress(zlib.compress(json.dumps(value).encode()))
        if hashlib.sha1(text).digest() != digest or json.loads(text) != value:
            os.abort()
        rounds[number] += 1
for number in range(len(rounds)):
    threading.Thread(target=work, args=[number], daemon=True).start()
while os.write(1, b"done\\n") and os.read(0, 1):
    before = list(rounds)
    while any(now == then for now, then in zip(rounds, before)):
        time.sleep(0.001)
"""

Process = subprocess.Popen[bytes]
# A running program, and a function that fails unless the program is well.
Subject = tuple[Process, Callable[[], None]]


def read_line(process: Process) -> bytes:
    assert process.stdout and select.select([process.stdout], [], [], PATIENCE_SECONDS)[0], "the program hangs"
    return process.stdout.readline()


def answering(command: list[str]) -> Subject:
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def check() -> None:
        assert process.stdin and process.stdin.write(b" ")
        assert read_line(process) == b"done\n", f"the program has ended with {process.wait()}"

    read_line(process)
    return process, check


def in_c(folder: Path) -> Subject:
    source = ROOT / "collector/tests/fixtures/recorder/busy.c"
    subprocess.run(["cc", "-g", "-O2", "-pthread", source, "-o", folder / "busy"], check=True)
    return answering([str(folder / "busy")])


def server(_: Path) -> Subject:
    subprocess.run(["cargo", "build", "--quiet", "--release", "-p", "leaky-server"], cwd=ROOT, check=True)
    process = subprocess.Popen([ROOT / "target/release/leaky-server", "serve"], stdout=subprocess.PIPE, bufsize=0)
    port = int(read_line(process).rsplit(b":", 1)[1])
    answered = [0] * 4

    def ask(client: int) -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as lines:
            while process.poll() is None:
                name = f"{client}-{answered[client]}"
                connection.sendall(f"GET /page/{name} HTTP/1.1\r\n\r\n".encode())
                if [lines.readline() for _ in range(4)][-1] != f"{name} has 16000 bytes\n".encode():
                    return
                answered[client] += 1

    def check() -> None:
        before, deadline = list(answered), time.monotonic() + PATIENCE_SECONDS
        while any(now == then for now, then in zip(answered, before)):
            assert time.monotonic() < deadline, "the server hangs, or has given a wrong answer"
            time.sleep(0.001)

    for client in range(len(answered)):
        threading.Thread(target=ask, args=[client], daemon=True).start()
    return process, check


def size_kib(process: Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0])


def soak(alloc_flame: str, cycles: int, subject: Subject, folder: Path) -> str:
    process, check = subject
    chance, seconds, sizes = random.Random(1), 0.1, []
    for cycle in range(cycles):
        sample = ["--sample=16KiB"] if chance.random() < 0.5 else []
        command = [alloc_flame, "collect", f"--pid={process.pid}", "--duration=10ms", f"-o{folder}/profile.json"]
        start = time.monotonic()
        with subprocess.Popen(command + sample, stderr=subprocess.PIPE) as collector:
            if cycle % 5 == 4:
                time.sleep(chance.uniform(0, seconds))
                collector.kill()
            else:
                said = collector.communicate(timeout=PATIENCE_SECONDS)[1].decode()
                assert collector.returncode == 0 and "keeps the recorder" not in said, f"cycle {cycle}: {said}"
                seconds = time.monotonic() - start
        check()
        sizes.append(size_kib(process))
    return f"{cycles} cycles; {sizes[cycles // 10]:,} KiB resident after a tenth of them, and {sizes[-1]:,} at the end"


def main() -> None:
    programs: dict[str, Callable[[Path], Subject]] = {
        "c": in_c,
        "python": lambda _: answering([sys.executable, "-c", PYTHON]),
        "tokio": server,
    }
    alloc_flame, cycles = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 500
    for name in sys.argv[3:] or programs:
        with tempfile.TemporaryDirectory() as folder:
            subject = programs[name](Path(folder))
            try:
                print(f"{name}: {soak(alloc_flame, cycles, subject, Path(folder))}", flush=True)
            finally:
                subject[0].kill()


if __name__ == "__main__":
    main()
