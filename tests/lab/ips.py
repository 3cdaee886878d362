"""What stands between the two ports of a loop, when it is not Suricata."""

import json
import socket

from lab.fetchers import go_program
from lab.process import Background
from lab.stream import Stream


class PlainWire:
    """The kernel passes every frame from each port to the other, until `stop`. The links stay up."""

    def __init__(self, network, node, inside, outside):
        self._network, self._node, self._ports, self._running = network, node, (inside, outside), False
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        for port, other in (self._ports, self._ports[::-1]):
            redirect = f"protocol all u32 match u32 0 0 action mirred egress redirect dev {other}"
            self._network.tc(self._node, f"qdisc add dev {port} clsact", f"filter add dev {port} ingress {redirect}")
        self._running = True

    def stop(self):
        if self._running:
            self._network.tc(self._node, *(f"qdisc delete dev {port} clsact" for port in self._ports))
        self._running = False


class ScriptedWire(Background):
    """programs/wire.go between two ports. Make it inside their node. `stop` ends it, and leaves the links up."""

    def __init__(self, inside, outside, path, **script):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._control = Stream(socket.create_connection(listener.getsockname()))
            with listener.accept()[0] as theirs:
                command = [go_program("wire"), inside, outside]
                super().__init__(command, path.with_suffix(".log"), stdin=theirs, stdout=theirs)
        self.set(**script)

    def set(self, **changes):
        """Changes the script, and returns the counts of frames: passed, lost, dropped, reset and edited.

        loss          the share of frames to lose, chosen by `seed`
        delay_millis  how long each frame takes
        drop          a text: the frame that has it is dropped, and so is the rest of its flow
        reset         the same, and both ends get a reset
        find, put     texts of one length: the first is replaced by the second
        dead          if true, nothing passes
        """
        self._control.send(json.dumps(changes).encode() + b"\n")
        return json.loads(self._control.recv_until(b"\n"))

    def counts(self):
        return self.set()

    def stop(self, timeout=10):
        self._control.close()
        return super().stop(timeout)
