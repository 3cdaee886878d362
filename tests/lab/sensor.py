"""A sensor that listens on an interface with no address."""

import struct
import time

from lab.capture import Capture
from lab.frames import FIN, RST, TCP, of_port
from lab.process import wait_for
from lab.sniffer import Sniffer

PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, 1)


class Sensor(Sniffer):
    """A `Sniffer` that follows TCP flows, each named by its client's port. Make it inside the interface's node."""

    def __init__(self, interface, path):
        self._path, self._times = path.with_suffix(".pcap"), []
        super().__init__(interface)

    def flow(self, port):
        return self.seen(of_port(port))

    def payload(self, source_port=None, destination_port=None):
        """The data from or to a port, in order of arrival: a repeated segment counts again."""
        return b"".join(
            frame.payload
            for frame in self.frames[:]
            if frame.protocol == TCP
            and (frame.source_port == source_port or frame.destination_port == destination_port)
        )

    def wait_bytes(self, marker):
        """The frame with a few bytes, which must not span frames."""
        return self.wait(lambda frame: marker in frame.payload, repr(marker))

    def wait_closed(self, port):
        """The flow's frames, once it has a reset, or a FIN each way and the last ACK."""

        def closed():
            frames = self.flow(port)
            closers = {frame.source_port for frame in frames[:-1] if frame.flags & FIN}
            return frames if len(closers) == 2 or any(frame.flags & RST for frame in frames) else None

        return wait_for(closed, f"the flow from port {port} to close")

    def capture(self, decode=None):
        """What has arrived so far, for tshark."""
        with self._path.open("wb") as file:
            file.write(PCAP_HEADER)
            for frame, micros in zip(self.frames[:], self._times, strict=False):
                file.write(struct.pack("<IIII", *divmod(micros, 10**6), len(frame.data), len(frame.data)) + frame.data)
        return Capture(self._path, decode)

    def _arrived(self, offload, frame, tag):
        self._times.append(time.time_ns() // 1000)
        super()._arrived(offload, frame, tag)
