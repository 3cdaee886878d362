"""What each process of a daemon holds."""

import os
from pathlib import Path
from typing import NamedTuple

from lab.roles import proc_status


class Footprint(NamedTuple):
    heap_kib: int
    # The whole size of the memory files that it maps. A ring's pages are touched one by one, up to that size.
    shared_kib: int
    descriptors: int


def footprint(pid):
    status = proc_status(pid)
    heap = sum(int(status[field].split()[0]) for field in ("RssAnon", "VmSwap"))
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = (line.split()[0].split("-") for line in maps if "/memfd:" in line)
    shared = sum(int(end, 16) - int(start, 16) for start, end in spans) >> 10
    return Footprint(heap, shared, len(os.listdir(f"/proc/{pid}/fd")))


def processes(daemon):
    """The id of each, by a name like "worker 1"."""
    roles = daemon.control("status")["roles"]
    named = {f"worker {it['index']}" if it["role"] == "worker" else it["role"]: it["pid"] for it in roles}
    return {"supervisor": daemon.pid} | named


def footprints(daemon):
    return {name: footprint(pid) for name, pid in processes(daemon).items()}


def age_seconds(pid):
    ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return float(Path("/proc/uptime").read_text().split()[0]) - ticks / os.sysconf("SC_CLK_TCK")
