"""The on-demand capture, and the ring that takes packets to the recorder."""

import os
import random
import signal
import stat

import pytest

from lab.capture import Capture
from lab.client import connect_tls
from lab.daemon import NAME
from lab.origin import http
from lab.roles import paused, wait_restarted

OTHER = "other.test"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon({"dns": {"hosts": {OTHER: ["127.0.0.1"]}}, "mirror": {"pcap": None}})


def say(daemon, origin, words, name=NAME):
    client = connect_tls(daemon, origin, name)
    client.send(words)
    client.recv_until(words)
    client.finish()
    return client


def fetch(daemon, origin):
    client = connect_tls(daemon, origin)
    client.send(b"GET / HTTP/1.1\r\nHost: origin.test\r\n\r\n")
    client.recv_all()
    client.finish()
    return client


def wait_done(daemon):
    def done():
        capture = daemon.control("capture_status")["capture"]
        return capture["state"] == "done" and capture

    return daemon.wait_until(done, "the capture to end")


def file_of(daemon, capture, decode=None):
    return Capture(daemon.state / "outputs" / capture["file"], decode)


def test_a_capture_holds_just_the_flows_that_match_while_it_runs(daemon, tls_origin, root):
    first, second = (tls_origin(identity=root.leaf(NAME, OTHER)) for _ in range(2))
    assert daemon.control("capture_status")["capture"] is None
    say(daemon, first, b"too early")
    wanted = {"names": [" .Origin.TEST. "], "ports": [first.port], "clients": ["127.0.0.0/8"]}
    started = daemon.control("capture_start", filter=wanted)["capture"]
    assert (started["state"], started["stopped_by"]) == ("running", None)
    assert daemon.control("capture_start", False)["code"] == "busy"
    client = say(daemon, first, b"wanted")
    say(daemon, first, b"another name", OTHER)
    say(daemon, second, b"another port")
    client.event()

    stopped = daemon.control("capture_stop")["capture"]
    say(daemon, first, b"too late")
    capture = file_of(daemon, stopped)
    assert (stopped["id"], stopped["state"], stopped["stopped_by"]) == (started["id"], "done", "request")
    assert capture.payloads() == {(client.port, first.port): b"wanted", (first.port, client.port): b"wanted"}
    assert capture.complaints() == []
    assert capture.path.stat().st_size == stopped["bytes"] and stat.S_IMODE(capture.path.stat().st_mode) == 0o600

    daemon.control("capture_start", filter={"destinations": ["192.0.2.0/24"]})
    say(daemon, first, b"another address")
    assert file_of(daemon, daemon.control("capture_stop")["capture"]).payloads() == {}


def test_a_capture_ends_by_itself_at_either_limit(daemon, tls_origin):
    daemon.control("capture_start", max_bytes=100_000)
    body = random.randbytes(1 << 20)
    origin = tls_origin(http(body))
    client = fetch(daemon, origin)
    done = wait_done(daemon)
    capture = file_of(daemon, done)
    assert done["stopped_by"] == "bytes" and 98_000 < capture.path.stat().st_size == done["bytes"] <= 100_000
    kept = capture.payloads()[origin.port, client.port]
    assert len(kept) > 80_000 and client.received.startswith(kept)

    daemon.control("capture_start", seconds=1)
    done = wait_done(daemon)
    assert done["stopped_by"] == "time" and file_of(daemon, done).payloads() == {}
    assert "margay.mirror.outputs" not in fetch(daemon, origin).event()


def test_a_bad_request_names_its_fault_and_starts_nothing(daemon):
    for request, fault in [
        ({"max_bytes": 0}, "max_bytes: expected 4096 to"),
        ({"max_bytes": 1 << 40}, "max_bytes: expected"),
        ({"seconds": 0}, "seconds: expected 1 to 3600"),
        ({"filter": {"names": ["a b/../c"]}}, "filter.names: "),
        ({"filter": {"names": [" "]}}, "a name is empty"),
        ({"filter": {"ports": [0]}}, "filter.ports"),
        ({"filter": {"clients": ["nowhere"]}}, "nowhere"),
        ({"filter": {"host": ["a.test"]}}, "host"),
    ]:
        assert fault in daemon.control("capture_start", False, **request)["error"]
    assert daemon.control("capture_stop")["capture"] is None
    assert not list(daemon.state.glob("outputs/*"))


def test_a_killed_recorder_ends_the_capture_and_costs_the_mirror_nothing(start_daemon, tls_origin, tmp_path):
    daemon, body = start_daemon(), random.randbytes(2 << 20)
    origin = tls_origin(http(body))
    daemon.control("capture_start")
    (recorder,) = daemon.pids("recorder")
    with paused(recorder):
        fetch(daemon, origin)
        os.kill(recorder, signal.SIGKILL)
    wait_restarted(daemon, "recorder", recorder)
    done = wait_done(daemon)
    assert (done["stopped_by"], done["error"]) == ("error", "the recorder was restarted")

    daemon.control("capture_start")
    say(daemon, tls_origin(), b"the next capture")
    file_of(daemon, daemon.control("capture_stop")["capture"]).wait_bytes(b"the next capture")
    mirror = Capture(daemon.pcap, {origin.port: "http"}).wait_bytes(b"the next capture")
    assert mirror.http_bodies(tmp_path / "bodies") == [body]
