"""Each of the soak's checks fails when its promise is broken, and only then."""

import json
import mmap
import os
import socket
import struct
from dataclasses import replace

import pytest

from lab import libc
from lab.client import client_context
from lab.daemon import NAME
from lab.origin import Origin, server_context
from lab.stream import Stream
from soak import checks
from soak.events import End, Events
from soak.flows import DOWN, UP, Flow, answer, ask
from soak.footprint import footprint
from soak.mishaps import Window
from soak.outputs import Watch
from soak.payload import PRIVATE, SHOWN, content

COMPLETED, RESET = End("inspect", "completed", ""), End("inspect", "client_reset", "")


def planned(number=0, **fields):
    usual = {"marker": SHOWN, "client": ("10.0.0.1", number), "verdicts": frozenset([COMPLETED[:2]])}
    return Flow(number, "inspected", [(100, 5000), (3000, 100)], **usual | fields)


def flipped(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def block(frame):
    padded = frame + bytes(-len(frame) % 4)
    length = 32 + len(padded)
    return struct.pack("<II12xII", 6, length, len(frame), len(frame)) + padded + struct.pack("<I", length)


def spooled(*sequences_and_ports):
    events = Events(Watch("spool", shows=False))
    for sequence, port in sequences_and_ports:
        event = {"sequence": sequence, "id": port, "type": ["end"], "action": "inspect", "reason": "completed"}
        whole = {"event": event, "source": {"ip": "10.0.0.1", "port": port}, "margay": {"ingress": "bridge"}}
        events.note(json.dumps(whole).encode())
    return events


@pytest.mark.parametrize("direction", [UP, DOWN])
@pytest.mark.parametrize(
    "damage", [None, flipped, lambda data: data[:70] + data[:70] + data[70:]], ids=["none", "bit", "repeat"]
)
def test_a_changed_byte_is_noticed_at_either_end(direction, damage):
    flow = planned()

    def spoil(link, its_direction):
        if damage and direction == its_direction:
            link.transmit = lambda data: link.socket.sendall(damage(data))
        return link

    with Origin(lambda visit: answer({0: flow}, spoil(visit, DOWN))) as origin:
        with Stream(socket.create_connection(origin.address)) as link:
            try:
                ask(flow, spoil(link, UP))
            except ConnectionError:
                assert damage
        origin.visit().wait_done()
    assert any("not those sent" in breach for breach in checks.bytes_are_intact([flow], [])) == bool(damage)
    assert damage or flow.verified == [3100, 5100]


def test_a_truncation_that_is_hidden_is_noticed(root, identity):
    flow = planned()
    with Origin(lambda visit: (visit.recv(), visit.close_notify()), server_context(identity)) as origin:
        link = Stream(socket.create_connection(origin.address))
        with link.start_tls(client_context(root.cert_file), NAME), pytest.raises(ConnectionError):
            ask(flow, link)
    assert "close_notify" in next(checks.bytes_are_intact([flow], []))


def test_no_traffic_is_no_pass():
    assert list(checks.bytes_are_intact([planned()], []))


@pytest.mark.parametrize("start", [0, 1, 63, 5_000_000])
def test_any_71_bytes_of_a_private_flow_are_found(start):
    watch = Watch("port")
    watch.packet(bytes(54) + content(PRIVATE, 7, start, 71))
    assert "private" in next(checks.outputs_keep_secrets([watch]))


GOOD = bytes(54) + content(SHOWN, 7, 1000, 1401)


@pytest.mark.parametrize(
    ("read", "data", "shows", "complaint"),
    [
        (Watch.packet, GOOD, True, None),
        (Watch.pcapng, block(GOOD) * 2, True, None),
        (Watch.json_lines, b"{}\n", False, None),
        (Watch.packet, flipped(GOOD), True, "damaged"),
        (Watch.pcapng, block(flipped(GOOD)), True, "damaged"),
        (Watch.pcapng, block(GOOD)[:-9] + block(GOOD), True, "damaged"),
        (Watch.pcapng, block(content(PRIVATE, 7, 0, 64)), True, "private"),
        (Watch.json_lines, b'{"a": {}\n', False, "damaged"),
        (Watch.search, GOOD, False, "inspected"),
        (Watch.search, b"", False, "nothing to search"),
    ],
    ids=lambda value: "data" if isinstance(value, bytes) else None,
)
def test_what_an_output_must_not_hold(read, data, shows, complaint):
    watch = Watch("output", shows)
    read(watch, data)
    found = list(checks.outputs_keep_secrets([watch]))
    assert [complaint in breach for breach in found] == [True] * bool(complaint)


def test_an_output_that_has_fallen_silent_is_noticed():
    watch = Watch("port")
    watch.packet(GOOD)
    assert not list(checks.outputs_still_show([watch], {"port": 0}))
    assert list(checks.outputs_still_show([watch], {"port": watch.shown}))


@pytest.mark.parametrize(
    ("events", "lost", "complaint"),
    [
        ([(1, 0), (2, 1)], 0, None),
        ([(1, 0)], 1, None),
        ([(1, 0)], 0, "flows_lost is only 0"),
        ([(1, 0)], 2, "only 1 flows"),
        ([(1, 0), (3, 1)], 0, "skips 1"),
        ([(1, 0), (2, 1), (3, 1)], 0, "repeats 1"),
        ([(1, 0), (2, 1), (3, 9)], 0, "never connected"),
    ],
)
def test_flows_must_add_up(events, lost, complaint):
    events = spooled(*events)
    pairs = list(checks.pair_up([planned(number, was_answered=True) for number in (0, 1)], events.ends))
    found = checks.flows_are_accounted_for(pairs, events, {"flows_lost": lost, "events_lost": lost}, kills=0)
    assert [complaint in breach for breach in found] == [True] * bool(complaint)


@pytest.mark.parametrize(
    ("fields", "end", "window", "is_breach"),
    [
        ({"failure": ""}, COMPLETED, None, False),
        ({"failure": ""}, RESET, None, True),
        ({}, None, None, True),
        ({}, None, Window("its own", 15, 16), False),
        ({}, None, Window("its own", 21, 22), True),
        ({}, RESET, Window("its own", 15, 16), True),
        ({}, RESET, Window("new", 15, 16), True),
        ({"is_established": False}, RESET, Window("new", 15, 16), False),
    ],
)
def test_a_mishap_excuses_only_the_flows_that_it_may_cost(fields, end, window, is_breach):
    flow = replace(planned(began=10, ended=20, failure="reset", is_established=True), **fields)
    pairs = checks.pair_up([flow], {flow.client: [end] if end else []})
    assert any(checks.flows_go_as_planned(pairs, [window] if window else [])) == is_breach


def test_a_role_that_dies_unasked_is_noticed():
    assert not any(checks.only_the_killed_restarted({"role_restarts": 2}, 2, "margayd: ready"))
    assert any(checks.only_the_killed_restarted({"role_restarts": 3}, 2, ""))
    assert any(checks.only_the_killed_restarted({}, 0, "thread 'main' panicked at"))


def test_each_kind_of_leak_is_noticed(cleanup):
    before = footprint(os.getpid())
    assert not any(checks.footprints_return({"test": before}, {"test": before}))
    heap = b"x" * ((before.heap_kib + 4096) << 10)
    file = cleanup(open(libc.memfd_create("leak"), "r+b"))  # noqa: SIM115
    file.truncate(4096)
    cleanup(mmap.mmap(file.fileno(), 4096))
    found = " ".join(checks.footprints_return({"test": before}, {"test": footprint(os.getpid())}))
    del heap
    assert all(f"its {what} grew" in found for what in ("heap", "shared memory", "descriptors"))
