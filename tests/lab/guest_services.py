"""TLS 1.3 through and to a guest: an intercepted origin, a terminated service and a stream."""

import contextlib
import random
import socket

from lab.client import client_context
from lab.daemon import NAME
from lab.drafting import ok
from lab.origin import Origin, server_context
from lab.peers import OpenSsl
from lab.resources import commit, upload
from lab.stream import Stream

FILM = random.Random(1).randbytes(2 << 20)
STREAM_PORT, TERMINATED_PORT = 9443, 9444


def repeat(visit):
    """Echoes, and answers "cut" by closing without close_notify."""
    while (data := visit.recv()) not in (b"", b"cut"):
        visit.send(data)
    if visit.ending == "close_notify":
        visit.close_notify()


class Services(contextlib.ExitStack):
    """Make it before the guest is switched on. `doors` has each service's address, and the root that it is under."""

    def __init__(self, guest, traffic):
        super().__init__()
        self.guest, self._identity = guest, traffic.root.leaf(NAME)
        inside, outside = guest.inside, guest.outside
        self.origin = self.enter_context(Origin(repeat, server_context(self._identity, version="1.3")))
        outside.serve(outside.address(101), 443, self.origin.port)
        outside.serve(outside.address(102), 80, self.enter_context(Origin(repeat)).port)
        self.doors = {
            "intercepted": (inside.forward(outside.address(101), 443), traffic.ca),
            "terminated": (inside.forward(inside.address(1), TERMINATED_PORT), traffic.root.cert_file),
            "stream": (inside.forward(inside.address(1), STREAM_PORT), traffic.root.cert_file),
        }

    def publish(self):
        guest, api = self.guest, self.guest.api
        ok(api.put("/content/films/film.mp4", content=FILM))
        pem = self._identity.key_file.read_bytes() + self._identity.cert_file.read_bytes()
        common = {"certificates": [{"certificate": upload(api, pem, "key")}]}
        backend = {"address": f"{guest.outside.address(102)}:80"}
        servers = [
            {"name": "films", "kind": "stream", "listen": f"0.0.0.0:{STREAM_PORT}", "root": "films", **common},
            {"name": "echo", "kind": "tls", "listen": f"0.0.0.0:{TERMINATED_PORT}", "pool": "echo", **common},
        ]
        pools = [{"name": "echo", "backends": [backend], "health": {"kind": "none"}, "connect_millis": 20_000}]
        commit(api, {"virtual_servers": servers, "pools": pools})

    def hand_keys_to_kernel(self):
        commit(self.guest.api, {"tls": {"kernel": True}})

    def connect(self, door):
        address, root = self.doors[door]
        return Stream(socket.create_connection(address)).start_tls(client_context(root, version="1.3"), NAME)

    @contextlib.contextmanager
    def steerable(self, door, cipher):
        """A client that can choose its cipher and update its keys."""
        address, root = self.doors[door]
        with contextlib.closing(OpenSsl(socket.create_connection(address), ca=root, cipher=cipher)) as client:
            client.handshake()
            yield client

    def fetch_film(self):
        with self.connect("stream") as client:
            client.send(f"GET /film.mp4 HTTP/1.0\r\nHost: {NAME}\r\n\r\n".encode())
            return client.recv_all().partition(b"\r\n\r\n")[2]

    def kernel_tls(self, wanted=bool, what="the status"):
        """That part of the status, once it is as wanted."""
        return self.guest.wait_api("/status", lambda status: wanted(status["kernel_tls"]), what)["kernel_tls"]

    def wait_keys_taken(self, count, before):
        """By the kernel's own count. A connection has a key for each direction."""
        return self.kernel_tls(lambda now: now["sessions"] >= before["sessions"] + count, f"{count} keys in the kernel")
