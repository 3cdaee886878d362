"""The measurements that can be taken of one proxy."""

import contextlib
import json
import os
import statistics
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from .contender import PORT, Contender, Figures
from .identity import DOMAIN
from .lab import MINT_IP, ORIGIN_IP, Lab
from .load import load_binary
from .perf import recording
from .process import Argv, LabError, Process

WARM_UP_SECONDS = 0.5
SLICE_SECONDS = 0.2  # short, so that contenders meet the same machine
BULK_SLICE_SECONDS = 0.5  # long enough to make light of opening the connections
SETTLE_SECONDS = 1  # work that a proxy puts off, such as writing its log, still counts
HOLD_OPEN_SECONDS = 180

Report = dict[str, Any]
type Turns[T] = Generator[None, None, T]  # yields wherever the other contenders may have a turn


def settle() -> Turns[None]:
    """Wait for SETTLE_SECONDS, which the contenders of a round can spend together."""
    deadline = time.monotonic() + SETTLE_SECONDS
    yield
    time.sleep(max(0, deadline - time.monotonic()))


class Trial:
    """One contender, newly started in a new lab. Take one measurement of it."""

    def __init__(self, lab: Lab, contender: Contender, seconds: float, profile: Path | None) -> None:
        self.lab, self.contender, self.seconds, self._profile = lab, contender, seconds, profile
        self.proxy = contender.launch(lab, contender.executable())
        self.tls = ""  # what the client negotiated
        self._names_used = 0

    def bulk(self) -> Turns[Figures]:
        reports, cpu = yield from self._timed("bulk", 4, BULK_SLICE_SECONDS)
        return rates("gbit", total(reports, "bytes") * 8 / 1e9, reports, cpu)

    def handshake(self) -> Turns[Figures]:
        reports, cpu = yield from self._timed("handshake", 16, SLICE_SECONDS)
        return rates("conn", total(reports, "connections"), reports, cpu)

    def cold(self) -> Turns[Figures]:
        reports, cpu = yield from self._timed("cold", 16, SLICE_SECONDS)
        leaves, names = total(reports, "distinct_leaves"), total(reports, "connections")
        if leaves != names:
            raise LabError(f"{leaves} certificates for {names} new names")
        return rates("conn", names, reports, cpu)

    def hold(self, connections: int) -> Turns[Figures]:
        self.warm_up()
        before = self.proxy.process.memory()
        client = self.start_client("hold", 16, HOLD_OPEN_SECONDS, ["-hold", str(connections)])
        held = self.read_client(client)["connections"]
        if held != connections:
            raise LabError(f"only {held} of {connections} connections opened in {HOLD_OPEN_SECONDS} s")
        yield from settle()
        after = self.proxy.process.memory()
        self.finish_client(client)
        return {"kib_per_conn": (after.heap_kib - before.heap_kib) / held, "idle_pss_mib": before.pss_kib / 1024}

    def slow_clients(self, connections: int) -> Turns[Figures]:
        """A client that is cut off, or waits 20 s for its next bytes, fails the run."""
        self.warm_up()
        before = self.proxy.process.memory()
        client = self.start_client("slow", 16, HOLD_OPEN_SECONDS, ["-hold", str(connections)])
        held = self.read_client(client)["connections"]
        after = self.proxy.process.memory()
        newcomer = self.run_client("latency", 1, 1)
        self.finish_client(client)
        yield
        return {
            "held": held,
            "kib_per_conn": (after.heap_kib - before.heap_kib) / held,
            "newcomer_ttfb_p50_us": newcomer["ttfb_p50_us"],
        }

    def latency(self) -> Turns[Figures]:
        direct: Argv = ["-ca", self.lab.origin_ca.cert]
        routed = yield from self._slices("latency", 1, self.seconds / 3, SLICE_SECONDS, direct)
        proxied, _ = yield from self._timed("latency", 1, SLICE_SECONDS)
        keys = ("rtt_p50_us", "rtt_p99_us", "ttfb_p50_us", "ttfb_p99_us")
        return {f"added_{key}": _median(proxied, key) - _median(routed, key) for key in keys} | {
            f"routed_{key}": _median(routed, key) for key in keys if "p50" in key
        }

    def warm_up(self, mode: str = "handshake", connections: int = 1, extra: Argv = ()) -> None:
        """Send the client's traffic to the proxy from now on, and run some."""
        self.lab.intercept(PORT)
        self.run_client(mode, connections, WARM_UP_SECONDS, extra)
        self._check_confined()

    @contextlib.contextmanager
    def stream(self) -> Iterator[Callable[[], Report]]:
        """Keep up round trips on one connection. The function reports on those since it was last called."""
        client = self.start_client("stream", 1, 0, ())

        def lap() -> Report:
            assert client.popen.stdin
            with contextlib.suppress(BrokenPipeError):  # the read says why
                os.write(client.popen.stdin.fileno(), b"\n")
            return self.read_client(client)

        lap()
        yield lap
        self.finish_client(client)

    def profiling(self) -> contextlib.AbstractContextManager[None]:
        return recording(self.proxy.process, self._profile) if self._profile else contextlib.nullcontext()

    def _timed(self, mode: str, connections: int, slice_seconds: float) -> Turns[tuple[list[Report], float]]:
        """Warm the proxy up, then return each slice's report and the CPU seconds that they cost the proxy."""
        process = self.proxy.process
        self.warm_up(mode, connections)
        yield
        with self.profiling():
            before = process.cpu_seconds()
            reports = yield from self._slices(mode, connections, self.seconds, slice_seconds)
            yield from settle()
            return reports, process.cpu_seconds() - before

    def _slices(
        self, mode: str, connections: int, seconds: float, slice_seconds: float, extra: Argv = ()
    ) -> Turns[list[Report]]:
        count = max(1, round(seconds / slice_seconds))
        reports = []
        for _ in range(count):
            reports.append(self.run_client(mode, connections, seconds / count, extra))
            yield
        return reports

    def _check_confined(self) -> None:
        """A proxy that pins itself could leave the CPUs that it was given."""
        for pid in self.proxy.process.pids():
            with contextlib.suppress(ProcessLookupError):
                if not os.sched_getaffinity(pid) <= set(self.lab.cpus["box"]):
                    raise LabError(f"process {pid} left the proxy's CPUs")

    def run_client(self, mode: str, connections: int, seconds: float, extra: Argv = ()) -> Report:
        client = self.start_client(mode, connections, seconds, extra)
        report = self.read_client(client)
        self.finish_client(client)
        self._names_used += report.get("connections", 0)
        return report

    def start_client(self, mode: str, connections: int, seconds: float, extra: Argv) -> Process:
        argv: Argv = [
            *(load_binary(), "-mode", mode, "-n", str(connections), "-t", f"{seconds:f}s"),
            *("-addr", f"{MINT_IP if mode == 'cold' else ORIGIN_IP}:443", "-domain", DOMAIN),
            *("-expect", self.lab.big if mode in ("bulk", "slow") else self.lab.small),
            *("-ca", self.proxy.ca, "-group", self.contender.group, "-first", str(self._names_used), *extra),
        ]
        return self.lab.start("client", "load", argv, piped=True)

    def read_client(self, client: Process) -> Report:
        assert client.popen.stdout
        line = client.popen.stdout.readline()
        if not line:
            raise LabError(f"{client.failure('failed')}; {self.proxy.process.failure('logged')}")
        report: Report = json.loads(line)
        self.tls = report["tls"]
        return report

    @staticmethod
    def finish_client(client: Process) -> None:
        client.popen.communicate()
        if client.popen.returncode:
            raise client.failure("failed")


def total(reports: Sequence[Report], key: str) -> float:
    amount: float = sum(report[key] for report in reports)
    return amount


def _median(reports: Sequence[Report], key: str) -> float:
    return statistics.median(float(report[key]) for report in reports)


def rates(unit: str, amount: float, reports: Sequence[Report], cpu: float) -> Figures:
    seconds = total(reports, "seconds")
    return {f"{unit}_per_cpu_s": amount / cpu, f"{unit}_per_s": amount / seconds, "proxy_busy": cpu / seconds}
