"""Starts flows at a steady rate, and on a bridge sends broken frames between them."""

import contextlib
import random
import socket
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from lab import frames
from lab.network import FAMILIES
from lab.wire import segment_from
from soak.clients import MIX, Visitor
from soak.flows import Flow
from soak.payload import CELL

MOST_AT_ONCE = 500
PRIMERS = 4
PORTS = range(10_000, 65_000)
ETHERNET_HEADER = 14


class Traffic:
    """`flows` has every flow so far, by number."""

    def __init__(self, rack, trust, rate, seed):
        self.flows, self.broken_frames = {}, 0
        self._rack, self._trust, self._rate, self._chance = rack, trust, rate, random.Random(seed)
        self._is_bridged = rack.engine != "socket"

    @contextlib.contextmanager
    def running(self):
        """Afterwards every flow has ended."""
        stop = threading.Event()
        with self._rack.network.inside("client"):
            thread = threading.Thread(target=self._dispatch, args=(stop,), daemon=True)
            thread.start()
        try:
            yield
            assert thread.is_alive(), "the traffic stopped early"
        finally:
            stop.set()
            thread.join()

    def prime(self, count):
        """Runs that many brief flows, as fast as they go."""
        plans = [self._plan({Visitor.brief: 1}) for _ in range(count)]
        with self._rack.network.inside("client"), ThreadPoolExecutor(PRIMERS) as pool:
            list(pool.map(lambda plan: _visit(*plan), plans))

    def _dispatch(self, stop):
        visits = []
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as port:
            while not stop.wait(self._chance.expovariate(self._rate)):
                visits = [visit for visit in visits if visit.is_alive()]
                if len(visits) < MOST_AT_ONCE:
                    visits.append(threading.Thread(target=_visit, args=self._plan(MIX), daemon=True))
                    visits[-1].start()
                if self._is_bridged:
                    port.sendto(self._broken_frame(), ("eth0", 0))
                    self.broken_frames += 1
        for visit in visits:
            visit.join()

    def _plan(self, mix):
        number, chance = len(self.flows), random.Random(self._chance.random())
        (kind,) = chance.choices(list(mix), list(mix.values()))
        rounds = [
            (CELL + int(2 ** chance.uniform(0, 13)), CELL + int(2 ** chance.uniform(0, 16)))
            for _ in range(chance.randint(1, 3))
        ]
        family = chance.choice(FAMILIES)
        client = chance.choice([family.client, family.other_client]), PORTS[number % len(PORTS)]
        flow = self.flows[number] = Flow(number, kind.__name__, rounds, client=client)
        way = "direct" if self._is_bridged else chance.choice(["direct", "direct", "connect", "socks5"])
        return kind, Visitor(flow, self._trust, chance, family, way, self._is_bridged)

    def _broken_frame(self):
        """A segment of no connection, cut short or with a byte changed."""
        chance, family = self._chance, self._chance.choice(FAMILIES)
        source = family.client, chance.randrange(1024, PORTS.start)
        frame = bytearray(segment_from("client", source, (family.origin, 443), frames.ACK))
        at = chance.randrange(ETHERNET_HEADER, len(frame))
        frame[at] = chance.randrange(256)
        return bytes(chance.choice([frame, frame[: at + 1]]))


def _visit(kind, visitor):
    try:
        with visitor:
            kind(visitor)
    except OSError as error:
        visitor.flow.failure = repr(error)
    except Exception:
        visitor.flow.violation = traceback.format_exc()
    visitor.flow.ended = time.monotonic()
