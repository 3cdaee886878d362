"""A role that dies or hangs is replaced, and costs at most its own flows."""

import os
import signal

import pytest

from lab.client import Client, connect_tls, round_trip
from lab.network import IPV4
from lab.origin import server_context
from lab.roles import ROLES, flow_on_each_worker, is_running, paused, roles, stopped, wait_alarm, wait_restarted


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_replaced(start_box, root, role, how):
    """In a box, so that the new fetcher can be given a name to resolve."""
    box = start_box({"proxy": {"listen": ["127.0.0.1:3128"]}})
    daemon = box.daemon
    box.dns.records["new.test"] = [IPV4.origin]
    origin = box.origin(context=server_context(root.leaf()))
    new_origin = box.origin(context=server_context(root.leaf("new.test")))
    with box.network.inside("box"):
        clients, before, ca = flow_on_each_worker(daemon, origin), roles(daemon), daemon.ca.read_bytes()
        old_pid = before[role, 0]["pid"]
        os.kill(old_pid, how)
        lost = clients.pop(0) if role == "worker" else None
        assert all(client.echoes() for client in clients.values())

        after = wait_restarted(daemon, role, old_pid)
        assert not is_running(old_pid)
        assert {key: entry["restarts"] for key, entry in after.items()} == {key: key == (role, 0) for key in before}
        assert role in wait_alarm(daemon, "role_restarted")["detail"]
        if lost:
            assert lost.recv_all() == b""
            assert lost.ending != "close_notify"

        # A new name on each worker takes the fetcher and the signer, and its event the recorder.
        new_flows = flow_on_each_worker(daemon, ("new.test", new_origin.port), "new.test")
        for client in [*clients.values(), *new_flows.values()]:
            assert client.echoes()
            client.finish()
        for client in [*clients.values(), *new_flows.values()]:
            assert client.event().verdict == ("inspect", "completed")
        assert daemon.ca.read_bytes() == ca


def test_a_new_worker_has_the_configuration_in_force(start_daemon, tls_origin):
    daemon, origin = start_daemon({"workers": 1}), tls_origin()
    daemon.reload({"dns": {"hosts": {"added.test": ["127.0.0.1"]}}})
    # What is on disk now was never applied.
    daemon.config_file.write_text("not a configuration")
    for role in ("control", "worker"):
        (pid,) = daemon.pids(role)
        os.kill(pid, signal.SIGKILL)
        wait_restarted(daemon, role, pid)
    assert round_trip(daemon, ("added.test", origin.port)).event().verdict == ("inspect", "completed")


def test_traffic_does_not_wait_for_control_or_the_recorder(start_daemon, tls_origin):
    daemon, origin = start_daemon(), tls_origin()
    address = daemon.proxy
    with stopped(daemon, "control", "recorder"):
        client = Client(daemon, address).connect(origin).handshake()
        assert all(client.echoes(bytes(50_000)) for _ in range(100))
        client.finish()
    assert client.event().verdict == ("inspect", "completed")


def kill(daemon, *names):
    pids = {role: daemon.pids(role)[0] for role in names}
    for pid in pids.values():
        os.kill(pid, signal.SIGKILL)
    for role, pid in pids.items():
        wait_restarted(daemon, role, pid)


def wait_lost(daemon, flows, events):
    def is_counted():
        return (daemon.counter("flows_lost"), daemon.counter("events_lost")) == (flows, events)

    daemon.wait_until(is_counted, f"{flows} flows and {events} events to be counted as lost")


def test_the_flows_of_a_killed_worker_are_counted_as_lost(start_daemon, tls_origin):
    daemon, origin = start_daemon({"workers": 1}), tls_origin()
    round_trip(daemon, origin).event()
    for lost, victims in (3, ["worker"]), (6, ["recorder", "control", "worker"]):
        clients = [connect_tls(daemon, origin) for _ in range(3)]
        kill(daemon, *victims)
        wait_lost(daemon, lost, lost)
        assert all(client.finish() == b"" for client in clients)


def test_the_events_queued_for_a_killed_recorder_are_counted_as_lost(start_daemon, tls_origin):
    daemon, origin = start_daemon({"workers": 1}), tls_origin()
    round_trip(daemon, origin).event()
    (pid,) = daemon.pids("recorder")
    with stopped(daemon, "recorder"):
        for _ in range(4):
            round_trip(daemon, origin)
        # A worker reports later than it sends its events.
        daemon.wait_until(lambda: daemon.control("counters")["reasons"] == {"completed": 5}, "the flows to end")
        os.kill(pid, signal.SIGKILL)
    wait_restarted(daemon, "recorder", pid)
    round_trip(daemon, origin).event()
    missing = 6 - len(daemon.events())
    assert missing > 0
    wait_lost(daemon, missing, missing)
    assert "recorder" in wait_alarm(daemon, "events_lost")["detail"]


def test_a_slow_worker_keeps_its_link_to_the_new_recorder(start_daemon, tls_origin):
    """It hears of the old link's end in the same turn, and after it has taken the new one."""
    daemon = start_daemon({"workers": 1})
    with paused(daemon.pids("worker")[0]):
        kill(daemon, "fetcher")
        kill(daemon, "recorder")
    assert round_trip(daemon, tls_origin()).event().verdict == ("inspect", "completed")


def test_counters_outlast_control(start_daemon, tls_origin):
    daemon, origin = start_daemon(), tls_origin()
    for count in (1, 2):
        round_trip(daemon, origin)
        daemon.wait_until(lambda n=count: daemon.control("counters")["reasons"] == {"completed": n}, "the flow")
        kill(daemon, "control")
        totals = daemon.control("counters")
        assert (totals["reasons"], totals["rules"]) == ({"completed": count}, {"default": count})
        assert totals["counters"]["flows_inspected"] == count
