"""The client of margay-system, the appliance's root agent."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends

from margay_mgmt.core.context import Context, Ctx
from margay_mgmt.core.paths import short_path
from margay_mgmt.core.problems import Problem

LONGEST_REPLY = 1024 * 1024
# Changing the network runs many programs, and a box may be slow.
ANSWER_SECONDS = 120
# Reading a slot back from a slow card.
INSTALL_SECONDS = 3000
_CONFLICTS = ("stale", "pending", "not_pending", "busy", "on_trial", "no_rollback", "not_an_appliance")
_FAULTS = ("io", "internal", "command_failed", "not_stored")
_STATUS_OF_CODE = dict.fromkeys(_CONFLICTS, 409) | dict.fromkeys(_FAULTS, 500)


class Unavailable(Problem):
    """The agent gave no answer, so a change may or may not have been made."""

    def __init__(self, cause: str | OSError) -> None:
        if isinstance(cause, OSError):
            cause = cause.strerror or "it took too long"
        detail = f"margay-system does not answer: {cause}."
        super().__init__(503, "system_unavailable", detail, headers={"Retry-After": "2"})


class Agent:
    """Each request has its own connection, so threads may share this."""

    def __init__(self, socket_file: Path) -> None:
        self._socket = socket_file

    def ask(self, op: str, **fields: Any) -> dict[str, Any]:
        """The reply, without its `ok`."""
        try:
            with self._connect() as link, link.makefile("rb") as replies:
                link.sendall(_request(op, fields))
                return _reply(replies.readline(LONGEST_REPLY))
        except OSError as error:
            raise Unavailable(error) from None

    async def ask_with_body(self, op: str, body: AsyncIterator[bytes], **fields: Any) -> dict[str, Any]:
        """Takes the body no faster than the agent does, and no more of it once the agent has answered."""
        try:
            with await asyncio.to_thread(self._connect) as link:
                link.setblocking(False)
                sending = asyncio.create_task(_send(link, _request(op, fields), body))
                reading = asyncio.create_task(_read_line(link))
                try:
                    await asyncio.wait((sending, reading), return_when=asyncio.FIRST_COMPLETED)
                    if sending.done():
                        sending.result()
                    return _reply(await asyncio.wait_for(reading, INSTALL_SECONDS))
                finally:
                    sending.cancel()
                    reading.cancel()
                    await asyncio.gather(sending, reading, return_exceptions=True)
        except OSError as error:
            raise Unavailable(error) from None

    def _connect(self) -> socket.socket:
        with contextlib.ExitStack() as on_failure, short_path(self._socket) as address:
            link = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            link.settimeout(ANSWER_SECONDS)
            link.connect(address)
            on_failure.pop_all()
            return link


def _request(op: str, fields: dict[str, Any]) -> bytes:
    return json.dumps({"op": op, **fields}).encode() + b"\n"


def _reply(line: bytes) -> dict[str, Any]:
    if not line.endswith(b"\n"):
        raise Unavailable("its reply was cut short")
    reply: dict[str, Any] = json.loads(line)
    if not reply.pop("ok"):
        code = reply.get("code") or "refused"
        raise Problem(_STATUS_OF_CODE.get(code, 422), code, reply["error"], reply.get("field"))
    return reply


async def _send(link: socket.socket, request: bytes, body: AsyncIterator[bytes]) -> None:
    loop = asyncio.get_running_loop()
    # The agent hangs up after a refusal, which is still there to be read.
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        await loop.sock_sendall(link, request)
        async for chunk in body:
            await loop.sock_sendall(link, chunk)


async def _read_line(link: socket.socket) -> bytes:
    line = b""
    while not line.endswith(b"\n") and len(line) < LONGEST_REPLY:
        if not (more := await asyncio.get_running_loop().sock_recv(link, LONGEST_REPLY)):
            break
        line += more
    return line


def agent_of(ctx: Context) -> Agent:
    if ctx.system_socket is None:
        raise Problem(404, "not_an_appliance", "This Margay does not run from an appliance image.")
    return Agent(ctx.system_socket)


async def _of_request(ctx: Ctx) -> Agent:
    return agent_of(ctx)


# Name it after the caller among an endpoint's parameters, so that a stranger is refused first.
Appliance = Annotated[Agent, Depends(_of_request)]
