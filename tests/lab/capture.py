"""Reads a capture with tshark, checksum validation on."""

from collections import defaultdict
from pathlib import Path

from lab.process import run, wait_for

PREFERENCES = ("ip.check_checksum:TRUE", "tcp.check_checksum:TRUE", "tcp.analyze_sequence_numbers:TRUE")
NO_PROFILE = {"WIRESHARK_CONFIG_DIR": "/nonexistent"}
TROUBLE = "(tcp.analysis.flags && !tcp.analysis.window_update)"
# Status 1 is "good": an unverified checksum is a complaint too.
COMPLAINTS = f"{TROUBLE} || tcp.checksum.status != 1 || ip.checksum.status != 1 || _ws.malformed"


class Capture:
    """`decode` maps ports to dissectors, such as {8443: "http2"}."""

    def __init__(self, path, decode=None):
        self.path = Path(path)
        self.decode = decode or {}

    def tshark(self, *arguments):
        options = [word for preference in PREFERENCES for word in ("-o", preference)]
        options += [word for port, name in self.decode.items() for word in ("-d", f"tcp.port=={port},{name}")]
        done = run("tshark", "-n", "-r", self.path, *options, *arguments, env=NO_PROFILE)
        return done.stdout.decode()

    def fields(self, where, *names):
        """A row of text values for each packet that matches the display filter."""
        output = self.tshark("-Y", where, "-T", "fields", *(word for name in names for word in ("-e", name)))
        return [line.split("\t") for line in output.splitlines()]

    def complaints(self, where="tcp"):
        return self.fields(f"({where}) && ({COMPLAINTS})", "frame.number", "_ws.expert.message")

    def payloads(self, where="tcp"):
        """The bytes that went each way, by (source port, destination port)."""
        sent = defaultdict(bytes)
        rows = self.fields(f"({where}) && tcp.len > 0", "tcp.srcport", "tcp.dstport", "tcp.payload")
        for source, destination, payload in rows:
            sent[int(source), int(destination)] += bytes.fromhex(payload)
        return dict(sent)

    def http_bodies(self, folder):
        """The HTTP/1 bodies, as File > Export Objects saves them."""
        self.tshark("-q", "--export-objects", f"http,{folder}")
        return [path.read_bytes() for path in Path(folder).iterdir()]

    def http2_bodies(self, where="tcp"):
        """The HTTP/2 bodies that tshark reassembled from several DATA frames."""
        rows = self.fields(f"({where}) && http2.body.reassembled.data", "http2.body.reassembled.data")
        return [bytes.fromhex(body) for (bodies,) in rows for body in bodies.split(",")]

    def wait_bytes(self, marker):
        """Waits for a few bytes, which must not span packets, to reach the file."""
        wait_for(lambda: self.path.exists() and marker in self.path.read_bytes(), f"{marker!r} in {self.path}")
        return self
