"""A web origin that records requests, over HTTP/1.1 and HTTP/2, and curl as its client in a `Rack`."""

import re
from dataclasses import dataclass

import h2.config
import h2.connection
import h2.events

from lab.daemon import NAME, Event, authority
from lab.origin import server_context
from lab.process import DEADLINE, run

VERSIONS = ("1.1", "2")


@dataclass
class Fetched:
    """`body` is None if curl failed."""

    body: bytes | None
    event: Event


class Site:
    """Answers on port 443 with the request's body, which must fit HTTP/2's first window, or else with its path.

    `paths` has each request whose head arrived.
    """

    def __init__(self, rack, identity, family):
        self._rack, self.paths = rack, []
        self.origin = rack.origin(family.origin, self._serve, server_context(identity, alpn=["h2", "http/1.1"]), 443)

    def fetch(self, path, version="1.1", body=None):
        daemon = self._rack.daemon
        earlier = len(daemon.events())
        command = ["curl", "-q", "-fs", f"--http{version}", "--max-time", DEADLINE, "--cacert", daemon.ca]
        command += ["--connect-to", f"::{authority(self.origin.address)}", "-w", "%{stderr}%{local_port}"]
        command += ["-X", "PUT", "-H", "Expect:", "--data-binary", "@-"] if body else []
        with self._rack.network.inside("client"):
            done = run(*command, f"https://{NAME}{path}", stdin=body or b"", check=False)
        event = daemon.wait_event({"source.port": int(done.stderr)}, earlier)
        return Fetched(None if done.returncode else done.stdout, event)

    def wait_idle(self):
        for visit in self.origin.visits:
            visit.wait_done()

    def _serve(self, visit):
        if visit.tls.selected_alpn_protocol() == "h2":
            self._serve_http2(visit)
        else:
            self._serve_http1(visit)
        visit.finish()

    def _serve_http1(self, visit):
        while visit.recv(1):
            head = visit.recv_until(b"\r\n\r\n")
            path, length = head.split()[1], re.search(rb"Content-Length: (\d+)", head)
            self.paths.append(path.decode())
            body = visit.recv_exactly(int(length[1])) if length else path
            visit.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def _serve_http2(self, visit):
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        path, body = b"", b""
        while data := visit.recv():
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    path, body = dict(event.headers)[b":path"], b""
                    self.paths.append(path.decode())
                elif isinstance(event, h2.events.DataReceived):
                    body += event.data
                elif isinstance(event, h2.events.StreamEnded):
                    _answer(connection, event.stream_id, body or path)
            if output := connection.data_to_send():
                visit.send(output)


def _answer(connection, stream, body):
    connection.send_headers(stream, [(":status", "200"), ("content-length", str(len(body)))])
    step = connection.max_outbound_frame_size
    for at in range(0, len(body), step):
        connection.send_data(stream, body[at : at + step], end_stream=at + step >= len(body))
