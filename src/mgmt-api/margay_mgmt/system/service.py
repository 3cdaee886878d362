"""Asking the agent for changes, each with its entry in the audit."""

from typing import Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from margay_mgmt.access.roles import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.system.agent import Agent
from margay_mgmt.system.schemas import Firmware, FirmwareInstalled, SystemSettingsState


def order(ctx: Context, agent: Agent, caller: Caller, action: str, op: str, **fields: Any) -> dict[str, Any]:
    """The entry is committed first, because the box may be going down by the time that the agent answers."""
    _audit(ctx, caller, action, **_without_passwords(fields))
    try:
        return agent.ask(op, **fields)
    except Problem as problem:
        _audit(ctx, caller, f"{action}_failed", code=problem.code)
        raise


def settings_state(reply: dict[str, Any]) -> SystemSettingsState:
    return SystemSettingsState.model_validate(reply, extra="ignore")


def firmware(agent: Agent) -> Firmware:
    return Firmware.model_validate(agent.ask("firmware_status") | agent.ask("firmware_progress"))


async def install(
    ctx: Context, agent: Agent, caller: Caller, request: Request, allow_downgrade: bool
) -> FirmwareInstalled:
    """The bundle goes from the client to the idle slot, and is stored nowhere on the way."""
    declared = request.headers.get("content-length", "")
    if not declared.isdecimal():
        raise Problem(411, "length_required", "Send the bundle with its Content-Length.", "body")
    fields = {"length": int(declared), "allow_downgrade": allow_downgrade}
    await run_in_threadpool(_audit, ctx, caller, "firmware.install", **fields)
    try:
        try:
            reply = await agent.ask_with_body("firmware_install", request.stream(), **fields)
        except ClientDisconnect:
            raise Problem(400, "incomplete", "The upload was cut short.", "body") from None
    except Problem as problem:
        await run_in_threadpool(_audit, ctx, caller, "firmware.install_failed", code=problem.code)
        raise
    installed = FirmwareInstalled.model_validate(reply["installed"])
    await run_in_threadpool(_audit, ctx, caller, "firmware.installed", **installed.model_dump())
    return installed


def _without_passwords(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "********" if key == "password" and it else _without_passwords(it) for key, it in value.items()}
    return [_without_passwords(entry) for entry in value] if isinstance(value, list) else value


def _audit(ctx: Context, caller: Caller, action: str, **detail: Any) -> None:
    with ctx.sessions.begin() as db:
        record(db, caller, action, **detail)
