"""Margay and SSLsplit with each way out for plaintext, and the check that the plaintext took it."""

import dataclasses
import json
from collections.abc import Callable

from . import whole_core
from .contender import Contender, Figures, Proxy
from .lab import Lab
from .margay import ask, margay
from .monitor_lab import INSIDE, MIRROR, OUTSIDE, SENSOR_IP, MonitorLab
from .peers import SSLSPLIT, sslsplit
from .process import Argv, LabError
from .trial import Trial, Turns, settle

UNCAPPED = {"mirror": {"disk_mib": 1 << 16}}  # so that no file is removed before it has been read


def bulk(trial: Trial) -> Turns[Figures]:
    lab = _lab(trial.lab)
    turns = whole_core.bulk(trial)
    while True:
        try:
            next(turns)
        except StopIteration as end:
            figures: Figures = end.value
            break
        lab.remove_rotated_files()
        yield
    yield from settle()
    return figures | CHECKS[trial.contender.name](lab)


def _margay(name: str, flags: Callable[[MonitorLab], Argv]) -> Contender:
    return dataclasses.replace(margay(name, flags=lambda lab: flags(_lab(lab))), lab=MonitorLab)


def _sslsplit(name: str, flags: Callable[[MonitorLab], Argv]) -> Contender:
    def launch(lab: Lab, program: str) -> Proxy:
        return sslsplit(lab, program, flags(_lab(lab)), engine="tproxy")

    return dataclasses.replace(SSLSPLIT, name=name, launch=launch, lab=MonitorLab)


def _to_file(lab: MonitorLab) -> Argv:
    return ["--config", lab.write("margay.json", json.dumps(UNCAPPED)), "--mirror-pcap", lab.pcap]


def _loop(_lab: MonitorLab) -> Argv:
    return ["--inline-loop", f"{INSIDE},{OUTSIDE}"]


def _plain_loop(lab: MonitorLab) -> Argv:
    lab.switch_off_loop_offloads()
    return _loop(lab)


def _to_address(lab: MonitorLab) -> Argv:
    lab.address_mirror()
    return ["-I", MIRROR, "-T", SENSOR_IP]


def _check_port(lab: MonitorLab) -> Figures:
    [output] = ask(lab, "outputs")["outputs"]
    return _losses(lab, lab.payload_at_sensor(output["flows"]))


def _check_loop(lab: MonitorLab) -> Figures:
    if (crossed := lab.arrived(OUTSIDE)[1]) < (downloaded := ask(lab, "counters")["counters"]["bytes_from_origins"]):
        raise LabError(f"only {crossed} of {downloaded} bytes crossed the loop")
    return {}


def _losses(lab: MonitorLab, received: int) -> Figures:
    counters = ask(lab, "counters")["counters"]
    carried = counters["bytes_from_clients"] + counters["bytes_from_origins"]
    due = max(carried, counters.get("mirror_bytes", 0))
    # Too many bytes would be as wrong as too few.
    return {"lost_bytes": counters.get("mirror_bytes_lost", 0), "missing_bytes": abs(due - received)}


def _peer_delivered(lab: MonitorLab, received: int) -> Figures:
    """SSLsplit counts nothing, so this only shows that its mirror was on."""
    if received < lab.big.stat().st_size:
        raise LabError(f"its mirror received only {received} bytes")
    return {}


def _lab(lab: Lab) -> MonitorLab:
    assert isinstance(lab, MonitorLab)
    return lab


CONTENDERS = [
    _margay("margay", lambda _: ()),
    _margay("margay-port", lambda _: ["--mirror-port", MIRROR]),
    _sslsplit("sslsplit-port", _to_address),
    _margay("margay-pcap", _to_file),
    _sslsplit("sslsplit-pcap", lambda lab: ["-X", lab.pcap]),
    _margay("margay-loop", _loop),
    _margay("margay-loop-plain", _plain_loop),
]

CHECKS: dict[str, Callable[[MonitorLab], Figures]] = {
    "margay": lambda _: {},
    "margay-port": _check_port,
    "sslsplit-port": lambda lab: _peer_delivered(lab, lab.arrived(MIRROR)[1]),
    "margay-pcap": lambda lab: _losses(lab, lab.payload_in_files()),
    "sslsplit-pcap": lambda lab: _peer_delivered(lab, lab.pcap.stat().st_size),
    "margay-loop": _check_loop,
    "margay-loop-plain": _check_loop,
}
