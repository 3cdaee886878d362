"""Measurements that count all that the box's CPUs do, in the kernel and outside it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from .contender import Figures
from .engines import RESPONDER, WEB_SERVER
from .lab import SMALL_BYTES
from .margay import ask
from .process import Argv, LabError
from .steered_lab import Cable, SteeredLab
from .trial import HOLD_OPEN_SECONDS, Report, Trial, Turns, settle, total

SLICE_SECONDS = 1  # idle time is published in hundredths of a second
AFTERMATH_SECONDS = 0.15  # events reach the recorder within a tenth of a second
BACKGROUND_SECONDS = 0.3
FLOWS_PER_PROCESS = 17_000  # under 20,000 descriptors, with the margin that nginx wants


@dataclass
class Tally:
    """The sums over a trial's slices."""

    reports: list[Report] = field(default_factory=list)
    seconds: float = 0
    box_cpu: float = 0
    load_cpu: float = 0
    process_cpu: float = 0
    frames: int = 0
    background: float = 0

    def rates(self, unit: str, amount: float) -> Figures:
        figures = {f"{unit}_per_cpu_s": amount / self.box_cpu, f"{unit}_per_s": amount / self.seconds}
        if self.frames:
            figures[f"frames_per_{unit}"] = self.frames / amount
        return figures | {
            "box_busy": self.box_cpu / self.seconds,
            "load_busy": self.load_cpu / self.seconds,
            "background": self.background,
            "in_processes": self.process_cpu / self.box_cpu,
        }


def bulk(trial: Trial, connections: int = 4) -> Turns[Figures]:
    tally = yield from measure(trial, "bulk", connections)
    return tally.rates("gbit", total(tally.reports, "bytes") * 8 / 1e9)


def goodput(trial: Trial) -> Turns[Figures]:
    """One connection, so that no other fills the gaps while it recovers."""
    return bulk(trial, connections=1)


def handshake(trial: Trial) -> Turns[Figures]:
    tally = yield from measure(trial, "handshake", 16)
    return tally.rates("conn", total(tally.reports, "connections"))


def plain_http(trial: Trial) -> Turns[Figures]:
    address = WEB_SERVER if trial.contender.program == "nginx" else RESPONDER
    tally = yield from measure(trial, "plain", 64, ["-addr", address, "-path", f"/{SMALL_BYTES}"])
    return tally.rates("conn", total(tally.reports, "connections"))


def hold(trial: Trial, flows: int) -> Turns[Figures]:
    lab, process = _lab(trial), trial.proxy.process
    trial.warm_up()
    before = process.memory()
    clients = []
    for number, first in enumerate(range(0, flows, FLOWS_PER_PROCESS)):
        share = min(FLOWS_PER_PROCESS, flows - first)
        extra = ["-hold", str(share), "-addr", f"{lab.add_origin(number)}:443"]
        clients.append(trial.start_client("hold", 16, HOLD_OPEN_SECONDS, extra))
        if (held := trial.read_client(clients[-1])["connections"]) != share:
            raise LabError(f"only {first + held} of {flows} connections opened in time")
    yield from settle()
    after = process.memory()
    if (still_open := ask(lab, "counters")["open_flows"]) < flows:
        raise LabError(f"margayd holds only {still_open} of {flows} flows")
    for client in clients:
        trial.finish_client(client)
    return {
        "kib_per_conn": after.pss_kib / flows,
        "added_kib_per_conn": (after.heap_kib - before.heap_kib) / flows,
        "idle_pss_mib": before.pss_kib / 1024,
    }


def measure(trial: Trial, mode: str, connections: int, extra: Argv = ()) -> Turns[Tally]:
    lab, process, tally = _lab(trial), trial.proxy.process, Tally()
    lanes = [["-addr", f"{Cable('origin', lane).address(2)}:443", *extra] for lane in range(lab.wiring.lanes)]
    for lane in lanes:
        trial.warm_up(mode, connections, lane)
    yield from settle()
    tally.background = _background(lab)
    slices = max(1, round(trial.seconds / SLICE_SECONDS))
    frames, process_cpu = lab.frames(), process.cpu_seconds()
    with trial.profiling():
        for _ in range(slices):
            _run_slice(trial, tally, lanes, mode, connections, trial.seconds / slices)
            yield
    tally.frames, tally.process_cpu = lab.frames() - frames, process.cpu_seconds() - process_cpu
    return tally


def _run_slice(trial: Trial, tally: Tally, lanes: Sequence[Argv], mode: str, connections: int, seconds: float) -> None:
    lab = _lab(trial)
    with lab.keeping_off_the_box():
        box, load = lab.busy_seconds("box"), lab.busy_seconds("client")
        clients = [trial.start_client(mode, connections, seconds, lane) for lane in lanes]
        reports = [trial.read_client(client) for client in clients]
        tally.load_cpu += lab.busy_seconds("client") - load
        for client in clients:
            trial.finish_client(client)
        time.sleep(AFTERMATH_SECONDS)
        tally.box_cpu += lab.busy_seconds("box") - box
    tally.reports += reports
    tally.seconds += max(report["seconds"] for report in reports)


def _background(lab: SteeredLab) -> float:
    """How busy the box's CPUs are without load."""
    before = lab.busy_seconds("box")
    time.sleep(BACKGROUND_SECONDS)
    return max(0, lab.busy_seconds("box") - before) / BACKGROUND_SECONDS


def _lab(trial: Trial) -> SteeredLab:
    assert isinstance(trial.lab, SteeredLab)
    return trial.lab
