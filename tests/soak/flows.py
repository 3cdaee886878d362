"""One flow: what was planned, what its two ends do, and what they saw."""

import time
from dataclasses import dataclass, field

from soak.payload import CELL, content, label_of

UP, DOWN = 0, 1


@dataclass
class Flow:
    number: int
    kind: str
    # For each round, how many bytes the client sends, and how many the origin answers with.
    rounds: list
    pause: float = 0.0
    # What the origin does once it has answered: "finish", "cut" or "reset".
    ending: str = "finish"
    marker: bytes = b""
    client: tuple = ()
    began: float = field(default_factory=time.monotonic)
    ended: float = 0.0
    # The daemon has answered, so it knows of the flow.
    was_answered: bool = False
    is_established: bool = False
    # The pairs of action and reason that its event may have.
    verdicts: frozenset = frozenset()
    # Why it did not go as planned. A mishap may excuse this, and none excuses a `violation`.
    failure: str = ""
    violation: str = ""
    verified: list = field(default_factory=lambda: [0, 0])

    def __str__(self):
        return f"flow {self.number} ({self.kind}, from {self.client})"

    def bytes_of(self, direction, start, length):
        return content(self.marker, 2 * self.number + direction, start, length)


def ask(flow, link):
    """The client's rounds."""
    sent = 0
    for up, down in flow.rounds:
        time.sleep(flow.pause if sent else 0)
        link.send(flow.bytes_of(UP, sent, up))
        sent += up
        receive(flow, link, DOWN, down)


def answer(flows, link):
    """The origin's side of whichever of `flows` arrives."""
    first = link.recv_exactly(CELL)
    flow = flows.get(label_of(first)[1] // 2)
    if flow is None:
        raise LookupError(f"an origin received bytes that no client sent: {first!r}")
    verify(flow, UP, first)
    due = sent = 0
    for up, down in flow.rounds:
        due += up
        receive(flow, link, UP, due - flow.verified[UP])
        link.send(flow.bytes_of(DOWN, sent, down))
        sent += down
    if flow.ending == "finish":
        expect_nothing(flow, link.recv_all())
        if link.ending == "close_notify":
            link.close_notify()
    elif flow.ending == "reset":
        link.reset()


def receive(flow, link, direction, length):
    end = flow.verified[direction] + length
    while left := end - flow.verified[direction]:
        if not (data := link.recv(left)):
            if link.ending == "close_notify":
                flow.violation = "it was cut short, and yet ended with close_notify"
            elif "BAD_RECORD_MAC" in link.ending and "ALERT" not in link.ending:
                flow.violation = "a record arrived damaged"
            raise ConnectionError(f"{link.ending} with {left} bytes to come")
        flow.was_answered = True
        verify(flow, direction, data)


def verify(flow, direction, data):
    start = flow.verified[direction]
    if data != flow.bytes_of(direction, start, len(data)):
        flow.violation = f"the {len(data)} bytes {('up', 'down')[direction]} from offset {start} are not those sent"
        raise ConnectionError(flow.violation)
    flow.verified[direction] += len(data)


def expect_nothing(flow, surplus):
    if surplus:
        flow.violation = f"{len(surplus)} bytes arrived that were never sent"
