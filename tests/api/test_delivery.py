"""The whole product: from a client's connection to the log and to real receivers, also while its parts die."""

import contextlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.client import Client
from lab.daemon import NAME
from lab.origin import http
from lab.process import DEADLINE, run, wait_for
from lab.siem import OpenSearch, Rsyslog
from lab.stack import Stack

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def opensearch(tmp_path_factory, root, identity):
    with OpenSearch(tmp_path_factory.mktemp("opensearch"), root, identity) as server:
        yield server.wait_ready()


@pytest.fixture(scope="module")
def box(tmp_path_factory, root):
    with Stack(tmp_path_factory.mktemp("stack"), {"events": {"spool_mib": 1}}, roots=root.cert_file) as stack:
        yield stack.wait_ready()


@pytest.fixture
def admin(box):
    return box.signed_in()


@pytest.fixture
def add(admin):
    paths = []

    def add(settings, **changes):
        response = admin.post("/destinations", json={"name": f"siem {len(paths)}"} | settings | changes)
        assert response.status_code == 201, response.text
        paths.append(f"/destinations/{response.json()['id']}")
        return paths[-1]

    yield add
    for path in paths:
        admin.delete(path)


def eventually(condition, what):
    return wait_for(lambda: condition() or time.sleep(0.3), what, 4 * DEADLINE)


def ids(events):
    return [event["event"]["id"] for event in events]


def logged(admin, cursor):
    response = admin.get("/feeds/flows", params={"cursor": cursor, "limit": 10_000})
    return [json.loads(line) for line in response.text.splitlines()] if response.is_success else []


def present_cursor(box, admin):
    """After all that earlier tests caused."""
    written = box.counter("events_written")
    eventually(lambda: admin.get("/flows/usage").json().get("sequence", 0) >= written, "the log to catch up")
    return admin.get("/feeds/flows?cursor=now").headers["X-Next-Cursor"]


def test_a_bypass_is_seen_by_curl_the_log_rsyslog_and_opensearch(
    box, admin, add, opensearch, cleanup, tmp_path, tls_origin, root, identity
):
    rsyslog = cleanup(Rsyslog(tmp_path, root, identity))
    # It accepts and never speaks, so its courier waits while the others deliver.
    silent = cleanup(socket.create_server(("127.0.0.1", 0)))
    add(rsyslog.settings, url=f"tls://127.0.0.1:{silent.getsockname()[1]}")
    paths = [add(rsyslog.settings), add(opensearch.settings)]
    origin = tls_origin(http(b"hello"))

    # Each fetch trusts only the CA that it expects.
    assert run("curl", "-sS", "--proxy", box.proxy_url, "--cacert", box.ca, origin.url).stdout == b"hello"
    bypass = admin.post("/bypasses", json={"name": NAME, "client": "127.0.0.1", "note": "Pinned"})
    assert bypass.status_code == 201, bypass.text
    assert run("curl", "-sS", "--proxy", box.proxy_url, "--cacert", root.cert_file, origin.url).stdout == b"hello"

    def both(found):
        return found if len(found) == 2 else None

    search = {"filter": f"name:{NAME} port:{origin.port}"}
    flows = eventually(lambda: both(admin.get("/flows", params=search).json()["items"]), "the log")
    assert [(flow["action"], flow["rule"]) for flow in flows] == [
        ("bypass", bypass.json()["rule"]),
        ("inspect", "default"),
    ]
    expected = {f"{flow['flow_id']}-end": flow["action"] for flow in flows}
    for name, events in (("rsyslog", rsyslog.events), ("OpenSearch", lambda: opensearch.events("margay-flows"))):
        received = eventually(lambda events=events: both(events()), name)
        assert {event["event"]["id"]: event["event"]["action"] for event in received} == expected
    eventually(lambda: set(ids(rsyslog.events("audit"))) & set(ids(opensearch.events("margay-audit"))), "the audit")
    assert [admin.post(f"{path}/test").json()["ok"] for path in paths] == [True, True]
    assert [admin.get(path).json()["last_error"] for path in paths] == [None, None]


def test_opensearch_rejects_one_event_and_holds_for_a_closed_index(admin, add, opensearch):
    mapping = {"properties": {"event": {"properties": {"action": {"type": "long"}}}}}
    opensearch.direct.put("/picky-audit", json={"mappings": mapping}).raise_for_status()
    opensearch.direct.put("/picky-alarms").raise_for_status()
    opensearch.direct.post("/picky-alarms/_close").raise_for_status()
    # First, because its feed begins now, and the alarm may follow the rejection at once.
    closed = add(opensearch.settings, index="picky", feeds=["alarms"])
    path = add(opensearch.settings, index="picky", feeds=["audit"])
    eventually(lambda: admin.get(path).json()["progress"][0]["rejected"], "the rejection")
    assert "mapper_parsing_exception" in admin.get(path).json()["last_error"]
    eventually(lambda: admin.get(closed).json()["state"] == "failing", "the alarm about the rejection to be held")
    assert admin.get(closed).json()["progress"][0]["rejected"] == 0
    opensearch.direct.post("/picky-alarms/_open").raise_for_status()
    eventually(lambda: opensearch.events("picky-alarms"), "the alarm")


def test_traffic_and_events_survive_each_kill(
    box, admin, add, opensearch, cleanup, tmp_path, tls_origin, root, identity
):
    cursor, since = present_cursor(box, admin), len(box.events())
    rsyslog = cleanup(Rsyslog(tmp_path, root, identity))
    add(rsyslog.settings, feeds=["flows"])
    add(opensearch.settings, feeds=["flows"], index="load")
    origin, stop, trips = tls_origin(), threading.Event(), []

    def load():
        # From an address that no other test bypasses, and slowly enough for this box's small spool.
        while not stop.wait(0.1):
            with Client(box, proxy, source="127.0.0.2") as client:
                assert client.connect(origin).handshake().echoes()
            trips.append(1)

    def more_traffic():
        goal = len(trips) + 10
        wait_for(lambda: len(trips) >= goal or (running.done() and running.result()), "traffic")

    proxy, workers = box.proxy, box.pids("worker")
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as finish:
        finish.callback(stop.set)
        running = pool.submit(load)
        eventually(rsyslog.events, "a first delivery")
        for names in (["postgres"], ["api", "jobs"]):
            with box.outage(*names):
                more_traffic()
            box.wait_healthy()
        for receiver in (rsyslog, opensearch.front):
            receiver.process.kill()
            receiver.process.wait()
        more_traffic()
        rsyslog = cleanup(Rsyslog(tmp_path, root, identity, rsyslog.port))
        opensearch.start_front()
    running.result()

    expected = sorted(event["event.id"] for event in box.wait_events(len(trips), since=since))
    assert box.pids("worker") == workers
    eventually(lambda: set(ids(logged(admin, cursor))) >= set(expected), "the log")
    eventually(lambda: set(ids(rsyslog.events())) == set(expected), "rsyslog")
    eventually(lambda: sorted(ids(opensearch.events("load-flows"))) == expected, "OpenSearch")
    assert sorted(ids(logged(admin, cursor))) == expected


def test_a_full_spool_drops_the_oldest_counts_them_and_alarms(box, admin):
    cursor, since = present_cursor(box, admin), len(box.events())
    sent = 0
    with box.outage("jobs"):
        while not box.counter("events_evicted"):
            for _ in range(200):
                with socket.create_connection(box.proxy) as client:
                    client.sendall(b"no request\r\n\r\n")
                    client.recv(1)
            sent += 200
            box.wait_events(sent, since=since)
    box.wait_healthy()
    caused = [event["event.id"] for event in box.events()[since:]]
    eventually(lambda: caused[-1] in ids(logged(admin, cursor)), "the newest event")
    evicted = admin.get("/counters").json()["counters"]["events_evicted"]
    assert ids(logged(admin, cursor)) == caused[evicted:]
    assert admin.get("/flows/usage").json()["lost"] == evicted
    eventually(lambda: "spool_full" in admin.get("/alarms/history").text, "the alarm")
