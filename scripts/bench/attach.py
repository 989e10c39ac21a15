#!/usr/bin/env python3
"""What attaching costs an unedited release build of examples/leaky-server, and how well its leak is measured.

    scripts/bench/attach.py ALLOC_FLAME [pause] [leak] [sampled] [exact]

`exact` needs heaptrack and gdb. ROUNDS sets how many seconds of load each server gets.
The servers share one core and are loaded at the same time, so that the machine's drift hits them alike. Throughput is
then the number of requests for each second of processor time, the tool's included.
"""

import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SERVER = ROOT / "target/release/leaky-server"
ROUNDS = int(os.environ.get("ROUNDS", "31"))
# One request in ten leaves a session of 2,000 bytes behind.
LEAK_PER_REQUEST = 200
NO_GROUP = -1


class Server:
    def __init__(self) -> None:
        self.process = subprocess.Popen(["taskset", "-c", "0", SERVER, "serve"], stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.port = self.process.stdout.readline().rsplit(":", 1)[1].strip()
        self.load(1)

    def load(self, *seconds_and_rate: int) -> float:
        """Returns the requests a second."""
        command = ["taskset", "-c", "1", str(SERVER), "load", self.port, *map(str, seconds_and_rate)]
        return float(subprocess.check_output(command).split()[0])


@contextmanager
def serving() -> Iterator[Server]:
    server = Server()
    try:
        yield server
    finally:
        server.process.kill()


@contextmanager
def attached(command: list[str], when_ready: str, end: signal.Signals = signal.SIGINT) -> Iterator[int]:
    """Gives the id of the tool's process group."""
    tool = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0)
    assert tool.stdout and any(when_ready in line for line in tool.stdout), f"{command[0]} did not attach"
    try:
        yield tool.pid
    finally:
        os.killpg(tool.pid, end)
        tool.communicate(timeout=60)


def collect(server: Server, *flags: str) -> list[str]:
    return [sys.argv[1], "collect", f"--pid={server.process.pid}", "-oprofile.json", *flags]


def processor_seconds(server: Server, group: int) -> float:
    """The time that the server and a group of processes have run, from the scheduler's exact figures."""
    nanoseconds = 0
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if int(folder.name) == server.process.pid or os.getpgid(int(folder.name)) == group:
                nanoseconds += sum(int(it.read_text().split()[0]) for it in folder.glob("task/*/schedstat"))
        except OSError:
            continue
    return nanoseconds / 1e9


def pause() -> None:
    longest = []
    with serving() as server, socket.create_connection(("127.0.0.1", int(server.port))) as connection:
        for _ in range(10):
            collector, times = subprocess.Popen(collect(server, "--duration=50ms"), stderr=subprocess.DEVNULL), []
            while collector.poll() is None:
                start = time.perf_counter()
                connection.sendall(b"GET /page/one HTTP/1.1\r\n\r\n")
                connection.recv(4096)
                times.append(time.perf_counter() - start)
            assert collector.returncode == 0
            longest.append(max(times) * 1000)
    print(f"the longest answer in each of 10 attaches and detaches: {min(longest):.1f} to {max(longest):.1f} ms (target: 50)")


def leak() -> None:
    for flags in [], ["--sample=2KiB"]:
        with serving() as server, attached(collect(server, *flags), "Tracing process"):
            rate = server.load(22, 2000) * LEAK_PER_REQUEST
        window = ["--metric=growth", "--from=2s", "--to=21s", "--format=json"]
        first = json.loads(subprocess.check_output([sys.argv[1], "sites", "profile.json", *window]))["sites"][0]
        print(f"growth {' '.join(flags)}: {first['function']} at {first['value'] / rate:.3f} of its rate (target: within 5%)")


def costs(groups: dict[Server, int]) -> list[list[float]]:
    """For each server, the microseconds of processor time that a request takes in each round, with its tool's."""
    found: dict[Server, list[float]] = {server: [] for server in groups}
    for _ in range(ROUNDS):
        before = {server: processor_seconds(server, group) for server, group in groups.items()}
        with ThreadPoolExecutor() as pool:
            rates = list(pool.map(lambda server: server.load(1), groups))
        for (server, group), rate in zip(groups.items(), rates):
            found[server].append((processor_seconds(server, group) - before[server]) / rate * 1e6)
    return list(found.values())


def sampled() -> None:
    with (
        serving() as alone,
        serving() as twin,
        serving() as traced,
        attached(collect(traced, "--sample=512KiB"), "Tracing process") as collector,
    ):
        plain, again, ours = costs({alone: NO_GROUP, twin: NO_GROUP, traced: collector})
    for name, times in ("sampled", ours), ("of a second plain server", again):
        low, middle, high = statistics.quantiles(a / b for a, b in zip(plain, times))
        print(f"throughput {name}: {middle:.3f} at the median, with quartiles of {low:.3f} and {high:.3f}")
    print("(target: 0.97)")


def exact() -> None:
    with serving() as alone, serving() as ours, serving() as theirs:
        heaptrack = ["heaptrack", "-o", "heaptrack", "-p", str(theirs.process.pid)]
        with (
            attached(collect(ours), "Tracing process") as collector,
            attached(heaptrack, "injection finished", signal.SIGKILL) as peer,
        ):
            whole = costs({alone: NO_GROUP, ours: collector, theirs: peer})
            inside = costs(dict.fromkeys([alone, ours, theirs], NO_GROUP))
    for name, (plain, *traced) in ("with the tool's processes", whole), ("in the server", inside):
        added = [statistics.median(b - a for a, b in zip(plain, times)) for times in traced]
        print(f"a request takes {statistics.median(plain):.2f} µs; {name}, we add {added[0]:.2f}", end=" ")
        print(f"and heaptrack {added[1]:.2f}: {added[0] / added[1]:.3f} (target: 0.125)")


def main() -> None:
    subprocess.run(["cargo", "build", "--quiet", "--release", "-p", "leaky-server"], cwd=ROOT, check=True)
    parts = {part.__name__: part for part in (pause, leak, sampled, exact)}
    sys.argv[1] = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
