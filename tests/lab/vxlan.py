"""The far end of a VXLAN output: a plain UDP socket."""

import socket
import threading

from lab.frames import FIN, RST, parse
from lab.process import wait_for
from lab.sniffer import SO_RCVBUFFORCE


class Collector:
    """`datagrams` has what has arrived."""

    def __init__(self, host="127.0.0.1", port=0):
        self.datagrams = []
        self._socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        self._socket.bind((host, port))
        self.port = self._socket.getsockname()[1]
        self._address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # An empty datagram ends the thread.
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def output(self, name="tunnel", **options):
        """An entry for `outputs`."""
        return {"name": name, "kind": "vxlan", "address": self._address, **options}

    @property
    def frames(self):
        return [parse(datagram[8:]) for datagram in self.datagrams[:]]

    def sent_by(self, port):
        return b"".join(frame.payload for frame in self.frames if frame.source_port == port)

    def wait_bytes(self, marker):
        """The frame with a few bytes, which must not span frames."""
        return wait_for(lambda: next((frame for frame in self.frames if marker in frame.payload), None), repr(marker))

    def wait_closed(self, port):
        """Waits for a FIN from a port, or a reset."""

        def closes(frame):
            return frame.flags & (FIN | RST) if frame.source_port == port else frame.flags & RST

        wait_for(lambda: any(map(closes, self.frames)), f"the flow from port {port} to close")

    def _serve(self):
        while datagram := self._socket.recv(1 << 16):
            self.datagrams.append(datagram)
