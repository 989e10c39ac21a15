#!/usr/bin/env python3
"""What attaching costs an unedited release build of examples/leaky-server, and how well its leak is measured.

    scripts/bench/attach.py ALLOC_FLAME [pause] [leak] [sampled] [exact]

`exact` needs heaptrack and gdb. ROUNDS sets how many seconds of load each server gets.
The servers share one core and are loaded at the same time, so that the machine's drift hits them alike. Throughput is
then the number of requests for each second of processor time, the tool's included. Two equal servers differ
by a few percent for as long as they run, so the rounds of SETS sets of new servers are pooled.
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
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SERVER = ROOT / "target/release/leaky-server"
ROUNDS = int(os.environ.get("ROUNDS", "31"))
SETS = int(os.environ.get("SETS", "6"))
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


# It attaches to a server, and gives the id of its own process group.
Tool = Callable[[Server], AbstractContextManager[int]]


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


def processor_seconds(server: Server, group: int) -> tuple[float, float]:
    """The times that the server and a group of processes have run, from the scheduler's exact figures."""

    def of_process(folder: Path) -> float:
        return sum(int(it.read_text().split()[0]) for it in folder.glob("task/*/schedstat")) / 1e9

    of_group = 0.0
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            of_group += of_process(folder) if os.getpgid(int(folder.name)) == group else 0
    return of_process(Path(f"/proc/{server.process.pid}")), of_group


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


class Cost(NamedTuple):
    """The microseconds of processor time that a request takes in one round."""

    server: float
    tool: float


def rounds(groups: dict[Server, int]) -> Iterator[dict[Server, Cost]]:
    for _ in range(ROUNDS):
        before = [processor_seconds(server, group) for server, group in groups.items()]
        with ThreadPoolExecutor() as pool:
            rates = list(pool.map(lambda server: server.load(1), groups))
        after = [processor_seconds(server, group) for server, group in groups.items()]
        yield {
            server: Cost(*((end - start) / rate * 1e6 for start, end in zip(starts, ends)))
            for server, rate, starts, ends in zip(groups, rates, before, after)
        }


def costs(*tools: Tool) -> list[list[Cost]]:
    """For each tool, its cost in each round. Each set of servers starts its loads in another order."""
    found: list[list[Cost]] = [[] for _ in tools]
    for turn in range(SETS):
        with ExitStack() as stack:
            servers = [stack.enter_context(serving()) for _ in tools]
            chosen = servers[turn % len(tools) :] + servers[: turn % len(tools)]
            groups = {server: stack.enter_context(tool(server)) for server, tool in zip(chosen, tools)}
            for result in rounds({server: groups[server] for server in servers}):
                for of_tool, server in zip(found, chosen):
                    of_tool.append(result[server])
    return found


def no_tool(_: Server) -> AbstractContextManager[int]:
    return nullcontext(NO_GROUP)


def alloc_flame(*flags: str) -> Tool:
    return lambda server: attached(collect(server, *flags), "Tracing process")


def heaptrack(server: Server) -> AbstractContextManager[int]:
    return attached(["heaptrack", "-o", "heaptrack", "-p", str(server.process.pid)], "injection finished", signal.SIGKILL)


def sampled() -> None:
    plain, again, ours = costs(no_tool, no_tool, alloc_flame("--sample=512KiB"))
    for name, times in ("sampled", ours), ("of a second plain server", again):
        low, middle, high = statistics.quantiles(sum(a) / sum(b) for a, b in zip(plain, times))
        print(f"throughput {name}: {middle:.3f} at the median, with quartiles of {low:.3f} and {high:.3f}")
    print("(target: 0.97)")


def exact() -> None:
    plain, *traced = costs(no_tool, alloc_flame(), heaptrack)
    print(f"a request takes {statistics.median(it.server for it in plain):.2f} µs")
    for name, tools_share in ("with the tool's processes", 1), ("in the server", 0):
        added = [
            statistics.median(b.server + tools_share * b.tool - a.server for a, b in zip(plain, times))
            for times in traced
        ]
        print(f"{name}, we add {added[0]:.2f} and heaptrack {added[1]:.2f}: {added[0] / added[1]:.3f} (target: 0.125)")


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
