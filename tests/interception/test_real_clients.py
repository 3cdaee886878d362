"""Real clients fetch from a real nginx, and tshark reads the plaintext."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from websockets.sync.client import connect as websocket_connect
from websockets.sync.server import serve as websocket_serve

from lab import fetchers
from lab.capture import Capture
from lab.client import client_context, tunnel
from lab.daemon import NAME
from lab.origin import server_context
from lab.process import DEADLINE, wait_for

HTTP1 = [fetchers.curl_http1, fetchers.python, fetchers.node, fetchers.gnutls_cli]
HTTP2 = [fetchers.curl_http2, fetchers.go, fetchers.java]


@pytest.mark.parametrize("fetch", HTTP1 + HTTP2)
def test_client_fetches_and_tshark_recovers_the_body(start_daemon, nginx, tmp_path, fetch):
    daemon = start_daemon()
    url, body = nginx.publish(fetch.__name__)

    assert fetch(daemon, url) == body

    event = daemon.wait_event()
    assert event.action == "inspect"
    assert event["tls.client.server_name"] == NAME
    assert (event.get("tls.next_protocol") == "h2") == (fetch in HTTP2)
    capture = finished_capture(daemon, {nginx.port: "http2" if fetch in HTTP2 else "http"})
    assert (capture.http2_bodies() if fetch in HTTP2 else capture.http_bodies(tmp_path / "objects")) == [body]
    assert capture.complaints() == []


def test_chromium_shows_the_page_and_tshark_recovers_it(start_daemon, nginx):
    daemon = start_daemon()
    text = random.Random(1).randbytes(50_000).hex().encode()
    url, page = nginx.publish("chromium.html", b"<html><head></head><body>%b</body></html>" % text)

    assert fetchers.chromium(daemon, url) == page

    event = daemon.wait_event({"tls.next_protocol": "h2"})
    # Chromium sends GREASE in the ECH extension, among others.
    assert (event.action, event.notes) == ("inspect", ["ech_offered"])
    assert event["tls.curve"].lower() == "x25519mlkem768"
    capture = finished_capture(daemon, {nginx.port: "http2"})
    assert page in capture.http2_bodies()
    assert capture.complaints() == []
    assert {event["destination.domain"] for event in daemon.events()} == {NAME}


def test_grpc_streams_and_trailers_pass_intact(start_daemon, identity):
    def reverse_each(requests, context):
        yield from (request[::-1] for request in requests)
        context.abort(grpc.StatusCode.OUT_OF_RANGE, "no more")

    daemon = start_daemon()
    methods = {"Reverse": grpc.stream_stream_rpc_method_handler(reverse_each)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("test.Strings", methods)])
    keys = grpc.ssl_server_credentials([(identity.key_file.read_bytes(), identity.pem)])
    port = server.add_secure_port("127.0.0.1:0", keys)
    server.start()
    messages = [b"a grpc message", *(random.Random(size).randbytes(size) for size in (1, 16_384, 300_000))]
    options = [("grpc.http_proxy", daemon.proxy_url)]
    try:
        with grpc.secure_channel(
            f"{NAME}:{port}", grpc.ssl_channel_credentials(daemon.ca.read_bytes()), options
        ) as link:
            replies = link.stream_stream("/test.Strings/Reverse")(iter(messages), timeout=DEADLINE)
            assert [next(replies)[::-1] for _ in messages] == messages
            assert (replies.code(), replies.details()) == (grpc.StatusCode.OUT_OF_RANGE, "no more")
    finally:
        server.stop(None).wait()

    assert daemon.wait_event()["tls.next_protocol"] == "h2"
    seen = finished_capture(daemon, {port: "http2"}).fields("grpc", "grpc.message_data")
    assert messages[0].hex() in ",".join(row[0] for row in seen).split(",")


def test_websocket_passes_intact(start_daemon, identity):
    def greet_then_echo(connection):
        connection.send("the server speaks first")
        for message in connection:
            connection.send(message)

    # The client reads in one thread and writes in another, which breaks OpenSSL if a ticket arrives meanwhile.
    daemon = start_daemon({"tls": {"resumption": False}})
    with (
        ThreadPoolExecutor(1) as pool,
        websocket_serve(greet_then_echo, "127.0.0.1", 0, ssl=server_context(identity)) as server,
    ):
        pool.submit(server.serve_forever)
        address = server.socket.getsockname()
        options = {"sock": tunnel(daemon, address).socket, "ssl": client_context(daemon.ca), "compression": None}
        with websocket_connect(f"wss://{NAME}/", **options) as connection:
            assert connection.recv(DEADLINE) == "the server speaks first"
            for message in ["x", "snowman \N{SNOWMAN}", random.Random(2).randbytes(200_000)]:
                connection.send(message)
                assert connection.recv(DEADLINE) == message
            assert connection.ping().wait(DEADLINE)
        assert connection.close_code == 1000

    assert daemon.wait_event().action == "inspect"
    assert "the server speaks first" in finished_capture(daemon, {address[1]: "http"}).tshark("-Y", "websocket", "-V")


def finished_capture(daemon, decode):
    wait_for(lambda: not daemon.flows(), "every flow to end")
    assert daemon.stop() == 0
    return Capture(daemon.pcap, decode)
