"""A dead worker costs its own flows, which are told so, and little else."""

import itertools
import os
import select
import signal
import time

from lab import libc
from lab.origin import server_context
from lab.process import DEADLINE
from lab.roles import flow_on_each_worker, paused, wait_restarted
from lab.wire import frame_from

PROBE = 0x88B5
PROBE_SECONDS = 0.01
# At least three seconds' worth. A loaded machine slows the probes as it does the restart.
MOST_PROBES = 300


def test_its_flows_are_reset_at_both_ends_though_they_are_idle(start_bump, identity, family):
    bump = start_bump()
    daemon, origin = bump.daemon, bump.origin(family.origin, context=server_context(identity))
    clients = flow_on_each_worker(daemon, origin)
    orphan, survivor = clients[0], clients[1]
    (visit,) = (visit for visit in origin.visits if visit.peer[1] == orphan.port)

    os.kill(pid := daemon.pids("worker")[0], signal.SIGKILL)

    assert (orphan.recv_all(), orphan.ending) == (b"", "reset")
    assert visit.wait_done().ending == "reset"
    wait_restarted(daemon, "worker", pid)
    assert survivor.echoes()
    assert len(flow_on_each_worker(daemon, origin)) == 2
    daemon.wait_until(lambda: daemon.counter("orphans_reset"), "the reset to be counted")


def test_an_orphan_is_not_adopted_as_an_older_connection(start_bump, identity):
    bump = start_bump({"workers": 1})
    origin = bump.origin(context=server_context(identity))
    client = bump.client(origin.address).handshake()
    assert client.echoes(b"before")
    sniffer, record = bump.wire.sniffer("origin"), client.seal(b"after")

    (worker,) = bump.daemon.pids("worker")
    # Or its successor might reset the client before the record is sent.
    with paused(bump.daemon.pid):
        os.kill(worker, signal.SIGKILL)
        client.transmit(record)

    assert (client.recv_all(), client.ending) == (b"", "reset")
    assert origin.received() == b"before"
    assert sniffer.seen(lambda frame: record in frame.data) == []


def test_the_link_is_dark_only_briefly(start_bump, record_property):
    bump = start_bump({"workers": 1})
    near, far = bump.wire.sniffer("client"), bump.wire.sniffer("origin")
    handle = libc.pidfd_open(bump.daemon.pids("worker")[0])
    libc.pidfd_send_signal(handle, signal.SIGKILL)
    select.select([handle], [], [], DEADLINE)
    os.close(handle)

    for unanswered in itertools.count():
        if far.seen(lambda frame: frame.ether_type == PROBE):
            break
        assert unanswered < MOST_PROBES, "the link stays dark"
        near.send(frame_from("client", PROBE, bytes(50)))
        time.sleep(PROBE_SECONDS)

    record_property("probes_in_the_dark", unanswered)
    assert bump.client(bump.origin().address).echoes()
