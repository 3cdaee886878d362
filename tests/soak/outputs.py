"""Reads everything that leaves by an output, keeps none of it, and notes what it finds there."""

import contextlib
import json
import socket
import struct
import threading
from pathlib import Path

from lab.rack import TOOLS
from lab.sniffer import SO_RCVBUFFORCE, SOL_PACKET, RawPort
from soak.payload import LABEL, PRIVATE, SHOWN, content, label_of

VXLAN_PORT, STREAM_PORT = 4789, 57012
PACKET_STATISTICS, SO_MEMINFO = 6, 55
ENHANCED_PACKET = 6
PCAP_HEADER, PCAP_RECORD = 24, 16


class Watch:
    """The findings in one output. Unless it `shows` plaintext, it must hold no payload of any flow."""

    def __init__(self, name, shows=True):
        self.name, self.shows = name, shows
        self.bytes = self.private = self.shown = self.damaged = self.unseen = 0

    def search(self, data):
        self.bytes += len(data)
        self.private += data.count(PRIVATE)
        self.shown += data.count(SHOWN)

    def packet(self, frame):
        self.search(frame)
        self._compare(frame)

    def pcapng(self, data):
        self.search(data)
        at = 0
        while at < len(data):
            kind, length = struct.unpack("<II", data[at : at + 8].ljust(8, b"\0"))
            block, at = data[at : at + length], at + length
            if length < 12 or len(block) < length or block[-4:] != block[4:8]:
                self.damaged += 1
                return
            if kind == ENHANCED_PACKET:
                self._compare(block[28 : 28 + int.from_bytes(block[20:24], "little")])

    def json_lines(self, data):
        self.search(data)
        for line in data.splitlines():
            try:
                json.loads(line)
            except ValueError:
                self.damaged += 1

    def _compare(self, frame):
        """From its first label on, a packet must hold what that stream holds there."""
        at = frame.find(SHOWN)
        if 0 <= at <= len(frame) - LABEL:
            self.damaged += frame[at:] != content(*label_of(frame[at : at + LABEL]), len(frame) - at)


class PortWatcher(RawPort):
    def __init__(self, interface, watch):
        self._watch = watch
        super().__init__(interface)

    def note_drops(self):
        self._watch.unseen += struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1]

    def _arrived(self, offload, frame, tag):
        self._watch.packet(frame)


class Outputs:
    """`watches` has a `Watch` by each output's name. `pcap` and `events` are the paths of the rotating files."""

    def __init__(self, rack, disk):
        shown = ("port", "loop inside", "loop outside", "vxlan", "pcap over ip", "pcap file", "capture")
        self.watches = {name: Watch(name) for name in shown}
        self.watches |= {name: Watch(name, shows=False) for name in ("event file", "spool", "log", "state folder")}
        self.pcap, self.events = disk / "mirror.pcapng", disk / "events.jsonl"
        with rack.network.inside(TOOLS):
            ports = {"mon0": "port", "in0": "loop inside", "out0": "loop outside"}
            self._ports = [rack.enter_context(PortWatcher(port, self.watches[name])) for port, name in ports.items()]
        with rack.network.inside("box"):
            self._tunnel = rack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            self._listener = rack.enter_context(socket.create_server(("127.0.0.1", STREAM_PORT)))
        self._tunnel.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        self._tunnel.bind(("127.0.0.1", VXLAN_PORT))
        for reader in (self._read_tunnel, self._read_streams):
            threading.Thread(target=reader, daemon=True).start()

    def read_rotated(self):
        """Removes each file that it has read."""
        for path, read in self._files():
            for rotated in sorted(path.parent.glob(f"{path.name}.[0-9]*")):
                read(rotated.read_bytes())
                rotated.unlink()

    def read_rest(self, daemon):
        """Once the daemon has stopped."""
        self.read_rotated()
        for path, read in self._files():
            read(path.read_bytes())
        self.watches["log"].search(daemon.log.read_bytes())
        for path in filter(Path.is_file, daemon.state.rglob("*")):
            self.watches["state folder"].search(path.read_bytes())
        for port in self._ports:
            port.note_drops()
        *_, drops = struct.unpack("9I", self._tunnel.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))
        self.watches["vxlan"].unseen += drops

    def _files(self):
        return (self.pcap, self.watches["pcap file"].pcapng), (self.events, self.watches["event file"].json_lines)

    def _read_tunnel(self):
        with contextlib.suppress(OSError):
            while True:
                self.watches["vxlan"].packet(self._tunnel.recv(1 << 16))

    def _read_streams(self):
        with contextlib.suppress(OSError):
            while True:
                link, _ = self._listener.accept()
                with link, link.makefile("rb") as stream, contextlib.suppress(ConnectionError):
                    _read_pcap(stream, self.watches["pcap over ip"])


def _read_pcap(stream, watch):
    stream.read(PCAP_HEADER)
    while len(head := stream.read(PCAP_RECORD)) == PCAP_RECORD:
        kept, original = struct.unpack("<8xII", head)
        watch.damaged += kept != original
        watch.packet(stream.read(min(kept, 1 << 18)))
