"""Watching and disturbing the processes of a test's own daemon."""

import contextlib
import os
import signal
from pathlib import Path

from lab import libc
from lab.client import connect_tls, round_trip
from lab.daemon import NAME

ROLES = ("control", "signer", "fetcher", "recorder", "worker")


def proc_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_running(pid):
    try:
        return not proc_status(pid)["State"].startswith("Z")
    except OSError:
        return False


def roles(daemon):
    """The status of each process by (role, index); nothing while `control` is away."""
    try:
        return {(entry["role"], entry["index"]): entry for entry in daemon.control("status")["roles"]}
    except (OSError, ValueError):
        return {}


def wait_restarted(daemon, role, old_pid):
    """Waits for the successor of that role's first process, and returns the status of all."""

    def restarted():
        now = roles(daemon)
        return now and now[role, 0]["pid"] != old_pid and all(entry["ready"] for entry in now.values()) and now

    return daemon.wait_until(restarted, f"a new {role}")


def wait_alarm(daemon, kind):
    def raised():
        return next((alarm for alarm in daemon.control("alarms")["alarms"] if alarm["kind"] == kind), None)

    return daemon.wait_until(raised, f"the alarm {kind}")


@contextlib.contextmanager
def stopped(daemon, *names):
    """Stops these roles for the block, and the supervisor too, so that it replaces none of them."""
    pids = [daemon.pid, *(pid for role in names for pid in daemon.pids(role))]
    with contextlib.ExitStack() as stack:
        for pid in pids:
            stack.enter_context(paused(pid))
        yield


@contextlib.contextmanager
def paused(pid):
    """Stops one process for the block. The supervisor replaces a role that stays stopped for 5 seconds."""
    handle = libc.pidfd_open(pid)
    libc.pidfd_send_signal(handle, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            libc.pidfd_send_signal(handle, signal.SIGCONT)
        os.close(handle)


def flow_on_each_worker(daemon, origin, name=NAME):
    """An open inspected flow to an echoing origin, by worker index."""
    clients = {}
    for _ in range(64):
        client = connect_tls(daemon, origin, name)
        assert client.echoes()
        worker = next(flow["margay.worker"] for flow in daemon.flows() if flow["source.port"] == client.port)
        if clients.setdefault(worker, client) is not client:
            client.finish()
        if len(clients) == daemon.config["workers"]:
            return clients
    raise AssertionError(f"only workers {list(clients)} take connections")


@contextlib.contextmanager
def others_unharmed(daemon, origin):
    """Asserts that flows from before the block outlive it, that new ones work after it, and that no role died."""
    clients = flow_on_each_worker(daemon, origin).values()
    yield
    for client in clients:
        assert client.echoes()
        client.finish()
    for client in [*clients, round_trip(daemon, origin)]:
        assert client.event().verdict == ("inspect", "completed")
    assert {entry["restarts"] for entry in roles(daemon).values()} == {0}
