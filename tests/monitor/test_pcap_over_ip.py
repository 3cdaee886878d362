"""PCAP-over-IP, served and sent, with and without TLS."""

import contextlib
import os
import random
import signal
import socket
import ssl
import threading

import pytest

from lab.capture import NO_PROFILE, Capture
from lab.client import client_context, connect_tls
from lab.daemon import NAME
from lab.origin import Origin, http, server_context
from lab.pki import Identity
from lab.process import DEADLINE, Background, free_port, wait_for
from lab.roles import wait_restarted
from lab.sensor import PCAP_HEADER
from lab.stream import Stream

MIB = 1 << 20
REQUEST = b"GET /body HTTP/1.1\r\nHost: origin.test\r\n\r\n"


def stream(**settings):
    return {"outputs": [{"name": "zeek", "kind": "pcap_over_ip", **settings}]}


def wait_state(daemon, state, detail=""):
    def reached():
        (row,) = (row for row in daemon.control("outputs")["outputs"] if row["name"] == "zeek")
        return row["state"] == state and detail in (row["detail"] or "")

    daemon.wait_until(reached, f"the output to be {state} {detail}")


def fetch(daemon, origin):
    client = connect_tls(daemon, origin)
    client.send(REQUEST)
    client.recv_all()
    client.finish()
    return client


def say(daemon, origin, words):
    client = connect_tls(daemon, origin)
    client.send(words)
    client.recv_until(words)
    client.finish()
    return client


def uses(client):
    return {use["name"]: (use["bytes"], use["lost_bytes"]) for use in client.event()["margay.mirror.outputs"]}


def read_on(port, source="127.0.0.1"):
    return Stream(socket.create_connection(("127.0.0.1", port), DEADLINE, (source, 0)))


def admitted(reader):
    assert reader.recv_until(PCAP_HEADER) and reader.received.startswith(PCAP_HEADER)
    return reader


def collect(visit):
    visit.recv_all()


def test_tshark_reads_a_served_stream_and_rebuilds_the_body(start_daemon, cleanup, tls_origin, tmp_path):
    port, saved, body = free_port(), tmp_path / "read.pcapng", random.randbytes(3 * MIB)
    daemon, origin = start_daemon(stream(listen=f"127.0.0.1:{port}")), tls_origin(http(body))
    wait_state(daemon, "down")
    assert uses(fetch(daemon, origin))["zeek"][0] == 0

    command = ["tshark", "-n", "-i", f"TCP@127.0.0.1:{port}", "-w", saved]
    tshark = cleanup(Background(command, tmp_path / "tshark.log", NO_PROFILE))
    wait_state(daemon, "up")
    client = fetch(daemon, origin)
    assert uses(client)["zeek"] == (len(REQUEST) + len(client.received), 0)
    marker = daemon.control("test_output", name="zeek")["marker"]
    capture = Capture(saved, {origin.port: "http"}).wait_bytes(marker.encode())
    tshark.stop()
    assert body in capture.http_bodies(tmp_path / "bodies")
    assert capture.complaints(f"tcp.port == {client.port}") == []
    wait_state(daemon, "down")


def test_it_connects_once_the_reader_is_there_and_again_after_it_left(start_daemon, tls_origin):
    port, origin = free_port(), tls_origin()
    daemon = start_daemon(stream(address=f"127.0.0.1:{port}"))
    wait_state(daemon, "down", "Connection refused")
    for words in (b"to the first reader", b"to the second reader"):
        with socket.create_server(("127.0.0.1", port)) as listener:
            listener.settimeout(DEADLINE)
            reader = admitted(Stream(listener.accept()[0]))
        with reader:
            wait_state(daemon, "up")
            say(daemon, origin, words)
            reader.recv_until(words)
        wait_state(daemon, "down")


def test_only_listed_clients_read_and_only_so_many(start_daemon, cleanup, tls_origin):
    port = free_port()
    daemon = start_daemon(stream(listen=f"127.0.0.1:{port}", clients=["127.0.0.2/32"]))
    assert cleanup(read_on(port)).recv_all() == b""
    wait_state(daemon, "down", "127.0.0.1 was refused: it is not among the clients")

    readers = [admitted(cleanup(read_on(port, "127.0.0.2"))) for _ in range(8)]
    assert cleanup(read_on(port, "127.0.0.2")).recv_all() == b""
    daemon.reload({"node": "renamed"})
    wait_state(daemon, "up")
    say(daemon, tls_origin(), b"for all eight")
    for reader in readers:
        reader.recv_until(b"for all eight")

    daemon.reload(stream(listen=f"127.0.0.1:{port}", clients=["127.0.0.3/32"]))
    readers[0].recv_all()
    assert readers[0].ending == "fin"
    newcomer = admitted(cleanup(read_on(port, "127.0.0.3")))
    daemon.reload(stream(listen=f"127.0.0.1:{port}", enabled=False))
    newcomer.recv_all()
    with pytest.raises(ConnectionRefusedError):
        read_on(port)


def test_a_stalled_reader_slows_no_client_and_costs_only_its_own_output(start_daemon, cleanup, tls_origin):
    port, body = free_port(), bytes(40 * MIB)
    daemon = start_daemon(stream(listen=f"127.0.0.1:{port}"))
    stalled = admitted(cleanup(read_on(port)))
    wait_state(daemon, "up")
    client = fetch(daemon, tls_origin(http(body)))
    assert client.received.endswith(body)
    total, (mirrored, lost) = len(REQUEST) + len(client.received), uses(client)["zeek"]
    assert lost > 0 and mirrored + lost == total
    assert uses(client)["pcap"] == (total, 0)

    # A reader that keeps up is not held up by it for long.
    healthy = admitted(cleanup(read_on(port)))
    reading = threading.Thread(target=healthy.recv_all, daemon=True)
    reading.start()
    daemon.wait_output("it stopped reading, and held up other readers")
    stalled.recv_all()
    origin = tls_origin()
    wait_for(lambda: say(daemon, origin, b"once more") and b"once more" in healthy.received, "the healthy reader")
    daemon.stop()
    reading.join()


def test_a_reader_is_served_again_after_the_recorder_was_killed(start_daemon, cleanup, tls_origin):
    port = free_port()
    daemon = start_daemon(stream(listen=f"127.0.0.1:{port}"))
    first = admitted(cleanup(read_on(port)))
    (recorder,) = daemon.pids("recorder")
    os.kill(recorder, signal.SIGKILL)
    first.recv_all()
    second = admitted(cleanup(read_on(port)))
    wait_restarted(daemon, "recorder", recorder)
    wait_state(daemon, "up")
    say(daemon, tls_origin(), b"after the restart")
    second.recv_until(b"after the restart")
    Capture(daemon.pcap).wait_bytes(b"after the restart")


def test_tls_sends_only_to_a_reader_that_verifies(start_daemon, cleanup, tls_origin, root, tmp_path):
    readers_ca, ours = Identity.root(tmp_path, "Readers"), root.client()
    daemon, body = start_daemon(), random.randbytes(8 * MIB)

    def send_to(identity, **settings):
        reader = cleanup(Origin(collect, server_context(identity, client_ca=root)))
        tls = {"tls": True, "tls_ca": readers_ca.cert_file, "tls_certificate": ours.cert_file, "tls_key": ours.key_file}
        daemon.reload(stream(address=f"127.0.0.1:{reader.port}", **tls, **settings))
        return reader

    for identity, settings, fault in [
        (root.leaf(), {}, "its certificate does not verify"),
        (readers_ca.leaf("zeek.test"), {}, "IP address mismatch"),
        (readers_ca.leaf(), {"tls_name": "zeek.test"}, "hostname mismatch"),
        (readers_ca.leaf(days=(-9, -1)), {}, "expired"),
    ]:
        reader = send_to(identity, **settings)
        wait_state(daemon, "down", fault)
        assert uses(say(daemon, tls_origin(), b"not for strangers"))["zeek"][0] == 0
        assert not any(visit.received for visit in reader.visits)

    reader = send_to(readers_ca.leaf("zeek.test"), tls_name="Zeek.Test")
    wait_state(daemon, "up")
    origin = tls_origin(http(body))
    fetch(daemon, origin)
    (visit,) = reader.visits
    assert daemon.stop() == 0
    wait_for(lambda: visit.ending, "the stream to end")
    assert visit.ending == "close_notify"
    (tmp_path / "read.pcap").write_bytes(visit.received)
    assert Capture(tmp_path / "read.pcap", {origin.port: "http"}).http_bodies(tmp_path / "bodies") == [body]


def test_tls_serves_only_readers_with_a_certificate(start_daemon, cleanup, tls_origin, root, identity, tmp_path):
    port, readers_ca = free_port(), Identity.root(tmp_path, "Readers")
    saved = tmp_path / "notepad.pem"
    saved.write_bytes(b"\xef\xbb\xbf" + (identity.key_file.read_bytes() + identity.pem).replace(b"\n", b"\r\n"))
    daemon = start_daemon(
        stream(listen=f"127.0.0.1:{port}", tls=True, tls_ca=readers_ca.cert_file, tls_certificate=saved)
    )

    def connect(credentials):
        context, reader = client_context(root.cert_file), cleanup(read_on(port))
        if credentials:
            context.load_cert_chain(credentials.cert_file, credentials.key_file)
        with contextlib.suppress(ssl.SSLError):
            reader.start_tls(context, NAME)
        return reader

    for credentials, fault in [(None, "did not return a certificate"), (root.client(), "does not verify")]:
        assert connect(credentials).recv_all() == b""
        wait_state(daemon, "down", fault)
    silent = [cleanup(read_on(port)) for _ in range(40)]
    reader = admitted(connect(readers_ca.client()))
    assert silent[0].recv_all() == b""
    wait_state(daemon, "up")
    say(daemon, tls_origin(), b"under a certificate")
    reader.recv_until(b"under a certificate")


def test_bad_settings_refuse_the_reload_and_name_the_cause(start_daemon, cleanup, root, identity, tmp_path):
    daemon, taken = start_daemon(), cleanup(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    tls = {"address": f"127.0.0.1:{taken}", "tls": True, "tls_ca": root.cert_file}
    for settings, fault in [
        ({"listen": f"127.0.0.1:{taken}"}, f"output zeek: cannot listen on 127.0.0.1:{taken}: Address already in use"),
        (tls | {"tls_ca": tmp_path / "absent"}, "output zeek: tls_ca: "),
        (tls | {"tls_certificate": identity.cert_file, "tls_key": root.key_file}, "the key does not match"),
    ]:
        daemon.configure(stream(**settings))
        assert fault in daemon.control("reload", False)["error"]
