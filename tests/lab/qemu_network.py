"""What one port of a virtual machine is plugged into. Nothing leads from it to the host's own networks.

guest's port -- hub --+-- QEMU's own TCP/IP and DHCP, restricted to the connections that a test names
                      +-- a socket, on which the test reads and sends frames
"""

import contextlib
import secrets
import shlex
import socket
import sys
import threading
from pathlib import Path

from lab import frames
from lab.process import free_port, wait_for
from lab.qemu import escaped

RELAY = Path(__file__).with_name("qemu_relay.py")
# Ethernet and IPv4, then the operation.
ARP_REQUEST, ARP_REPLY = (bytes.fromhex("0001 0800 06 04") + operation.to_bytes(2) for operation in (1, 2))
STATION_MAC = "52:54:00:77:ff:ff"


class Segment:
    """The network 10.77.NUMBER.0/24. `mac` is the guest's port, and `station` the address of the test's frames."""

    def __init__(self, number):
        self.name, self._number = f"net{number}", number
        self.mac = f"52:54:00:77:00:{number:02x}"
        self.gateway, self.station, self.lease = (self.address(host) for host in (2, 9, 15))
        self._options, self._neighbours = [], {self.station: STATION_MAC}
        self._socket = self._heard = None
        self._sending = threading.Lock()

    def address(self, host):
        return f"10.77.{self._number}.{host}"

    def forward(self, address, port):
        """A loopback address whose connections appear here, from `gateway`. All go to the guest, as to a router."""
        local = ("127.0.0.1", free_port())
        self._options.append(f"hostfwd=tcp:{local[0]}:{local[1]}-{address}:{port}")
        if address != self.lease:
            self._neighbours[address] = self.mac
        return local

    def serve(self, address, port, local_port):
        """Puts a server on loopback at an address of this network."""
        relay = shlex.join([sys.executable, "-I", "-S", str(RELAY), str(local_port)])
        self._options.append(f"guestfwd=tcp:{address}:{port}-cmd:{escaped(relay)}")

    def plug(self):
        """QEMU's end of a new socket. Ours closes when QEMU ends."""
        self._socket, theirs = socket.socketpair()
        threading.Thread(target=self._read, args=(self._socket,), daemon=True).start()
        return theirs

    def qemu_options(self, plug):
        name, hub = self.name, f"hubid={self._number}"
        stack = [f"user,id={name}-user,restrict=on,ipv6=off,net={self.address(0)}/24", *self._options]
        return [
            *("-netdev", f"hubport,id={name},{hub}"),
            *("-device", f"virtio-net-pci,netdev={name},mac={self.mac},romfile="),
            *("-netdev", ",".join(stack), "-netdev", f"hubport,id={name}-a,{hub},netdev={name}-user"),
            *("-netdev", f"socket,id={name}-test,fd={plug.fileno()}"),
            *("-netdev", f"hubport,id={name}-b,{hub},netdev={name}-test"),
        ]

    @contextlib.contextmanager
    def listening(self):
        """Gives what the guest sends during the block."""
        self._heard = Heard()
        try:
            yield self._heard
        finally:
            self._heard = None

    def send(self, destination, protocol, payload):
        """An IP packet from `station`, handed to the guest's port."""
        packet = frames.ip(self.station, destination, protocol, payload)
        self._transmit(frames.ethernet(STATION_MAC, self.mac, frames.IP4, packet))

    def send_syn(self, address, port):
        self.send(address, frames.TCP, frames.tcp((self.station, 40_000), (address, port), frames.SYN))

    def send_udp(self, address, port, payload):
        self.send(address, frames.UDP, frames.udp((self.station, 40_000), (address, port), payload))

    def ping(self, address, heard):
        mark = secrets.token_bytes(8)
        self.send(address, frames.ICMP, frames.echo_request(self.station, address, mark))
        heard.wait(lambda frame: frame.payload.startswith(b"\0") and mark in frame.payload, f"{address} to answer")

    def _transmit(self, frame):
        with self._sending:
            self._socket.sendall(len(frame).to_bytes(4) + frame)

    def _read(self, sock):
        with sock, sock.makefile("rb", 1 << 18) as stream, contextlib.suppress(OSError):
            while frame := stream.read(int.from_bytes(stream.read(4))):
                if frame[12:14] == frames.ARP.to_bytes(2):
                    self._answer_arp(frame[14:42])
                if (heard := self._heard) is not None:
                    heard.append(frames.parse(frame))

    def _answer_arp(self, packet):
        asker, wanted = packet[8:18], packet[24:28]
        if packet.startswith(ARP_REQUEST) and (mac := self._neighbours.get(socket.inet_ntoa(wanted))):
            reply = ARP_REPLY + bytes.fromhex(mac.replace(":", "")) + wanted + asker
            self._transmit(frames.ethernet(STATION_MAC, asker[:6].hex(":"), frames.ARP, reply))


class Heard(list):
    """Frames, in order of arrival. Those of QEMU's own stack are left out."""

    def append(self, frame):
        if not frame.source_mac.startswith("52:55:"):
            super().append(frame)

    def seen(self, wanted):
        return list(filter(wanted, self[:]))

    def wait(self, wanted, what):
        return wait_for(lambda: self.seen(wanted), what)[0]
