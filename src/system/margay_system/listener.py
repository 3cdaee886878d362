"""The agent's socket: one JSON object a line, and one line in reply."""

import contextlib
import io
import json
import os
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from .errors import Refusal, log
from .paths import MANAGEMENT_ID

MAX_REQUEST_BYTES = 256 << 10
MAX_CONNECTIONS = 32
IDLE_SECONDS = 120
PIECE_BYTES = 1 << 20


class Body:
    """The raw bytes that follow a request."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self.stream = stream

    def pieces(self, length: int) -> Iterator[bytes]:
        """Ends early if the sender leaves or stalls."""
        with contextlib.suppress(OSError):
            while length and (piece := self.stream.read1(min(length, PIECE_BYTES))):
                length -= len(piece)
                yield piece


type Answer = Callable[[dict[str, Any], Body], dict[str, Any]]


def bind(path: Path, group: int = MANAGEMENT_ID) -> socket.socket:
    path.unlink(missing_ok=True)
    server = socket.socket(socket.AF_UNIX)
    # By its name alone, since a scratch tree's path may be too long for an address.
    with contextlib.chdir(path.parent):
        server.bind(path.name)
    # Before it listens, so nobody else ever gets in.
    path.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(path, 0, group)
    server.listen(MAX_CONNECTIONS)
    return server


def serve(server: socket.socket, answer: Answer) -> NoReturn:
    places = threading.Semaphore(MAX_CONNECTIONS)

    def attend(link: socket.socket) -> None:
        try:
            with contextlib.suppress(OSError), link, link.makefile("rb") as stream:
                while _exchange(link, stream, answer):
                    pass
        finally:
            places.release()

    while True:
        try:
            link, _ = server.accept()
        except OSError as error:
            log(f"cannot accept a connection: {error}")
            time.sleep(1)
            continue
        link.settimeout(IDLE_SECONDS)
        if places.acquire(blocking=False):
            threading.Thread(target=attend, args=(link,), daemon=True).start()
        else:
            with contextlib.suppress(OSError), link:
                _send(link, Refusal("busy", f"the agent has {MAX_CONNECTIONS} connections already").reply())


def _exchange(link: socket.socket, stream: io.BufferedReader, answer: Answer) -> bool:
    """Whether another request may follow."""
    line = stream.readline(MAX_REQUEST_BYTES + 1)
    if not line:
        return False
    if len(line) > MAX_REQUEST_BYTES:
        _send(link, Refusal("invalid", f"a request may be {MAX_REQUEST_BYTES >> 10} KiB").reply())
        return False
    request: dict[str, Any] = {}
    try:
        request = _parse(line)
        reply = {"ok": True} | answer(request, Body(stream))
    except Refusal as refusal:
        reply = refusal.reply()
    except OSError as error:
        reply = Refusal("io", str(error)).reply()
    except Exception as error:
        traceback.print_exc()
        reply = Refusal("internal", repr(error)).reply()
    _send(link, reply)
    # What is left of an upload must never be read as requests.
    return bool(request) and request.get("op") != "firmware_install"


def _parse(line: bytes) -> dict[str, Any]:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Refusal("invalid", f"the request is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise Refusal("invalid", "a request is a JSON object")
    return request


def _send(link: socket.socket, reply: dict[str, Any]) -> None:
    link.sendall(json.dumps(reply).encode() + b"\n")
