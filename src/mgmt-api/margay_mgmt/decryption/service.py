"""The switch that stops all decryption, and what the daemon has learnt from failed flows."""

import hmac
import json
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Unavailable
from margay_mgmt.core.problems import Problem
from margay_mgmt.decryption import fleet_switch
from margay_mgmt.decryption.models import Dismissal
from margay_mgmt.decryption.schemas import Decryption, DecryptionChange, Exemption, Suggestion
from margay_mgmt.flows.veil import Veil

MOST_DISMISSALS = 10_000


def switch(db: Session, ctx: Context, caller: Caller, change: DecryptionChange) -> Decryption:
    if change.decrypting and not caller.can("admin"):
        raise Problem(403, "forbidden", "Only an administrator resumes decryption: plaintext flows again.")
    verb = "resume" if change.decrypting else "stop"
    with attempt(db, caller, f"decryption.{verb}", comment=change.comment):
        if ctx.in_fleet:
            fleet_switch.order(db, change.decrypting)
        try:
            return Decryption.model_validate(ctx.daemon.ask(f"{verb}_decrypting"))
        except Unavailable as silence:
            if not ctx.in_fleet:
                raise
            warning = f"The other nodes follow now, and this one when it can. {silence.detail}"
            return Decryption(decrypting=change.decrypting, warning=warning)


def suggestions(db: Session, ctx: Context, caller: Caller, dismissed: bool) -> list[Suggestion]:
    veil = Veil(db, ctx)
    standing = select(Dismissal).where(Dismissal.node == ctx.node, Dismissal.until > func.now())
    until = {row.id: row.until for row in db.scalars(standing)}
    found = []
    for key, told in _suggestions(ctx).items():
        client = told.get("client")
        if (key in until) != dismissed or (client and veil.is_erased(client, told["last"])):
            continue
        # That name is on a bypass list.
        name = None if veil.hides_names and told["reason"] == "bypass_unproven" else told.get("name")
        shown = {"id": key, "name": name, "client": client and veil.client(client), "dismissed_until": until.get(key)}
        found.append(Suggestion.model_validate(told | shown))
    record(db, caller, "suggestions.read", count=len(found))
    return found


def dismiss(db: Session, ctx: Context, caller: Caller, key: str, days: int) -> None:
    if key not in _suggestions(ctx):
        raise Problem(404, "not_found", "There is no such suggestion.")
    db.execute(delete(Dismissal).where(Dismissal.until < func.now()))
    if db.execute(select(func.count()).where(Dismissal.id != key)).scalar_one() >= MOST_DISMISSALS:
        raise Problem(409, "too_many", f"At most {MOST_DISMISSALS} suggestions may be dismissed at a time.")
    db.merge(Dismissal(node=ctx.node, id=key, until=datetime.now(UTC) + timedelta(days=days)))
    record(db, caller, "suggestion.dismiss", key, days=days)


def recall(db: Session, ctx: Context, caller: Caller, key: str) -> None:
    row = db.get(Dismissal, (ctx.node, key))
    if row is None:
        raise Problem(404, "not_found", "That suggestion is not dismissed.")
    db.delete(row)
    record(db, caller, "suggestion.recall", key)


def exemptions(db: Session, ctx: Context, caller: Caller) -> list[Exemption]:
    veil = Veil(db, ctx)
    found = [
        Exemption(
            id=key,
            client=veil.client(told["client"]),
            name=None if veil.hides_names else told["name"],
            until=told["until"],
        )
        for key, told in _exemptions(ctx).items()
    ]
    record(db, caller, "exemptions.read", count=len(found))
    return found


def end_exemption(db: Session, ctx: Context, caller: Caller, key: str) -> None:
    told = _exemptions(ctx).get(key)
    if told is None:
        raise Problem(404, "not_found", "There is no such exemption.")
    # By its id alone: nothing can be erased from the audit.
    with attempt(db, caller, "exemption.end", key):
        ctx.daemon.ask("end_exemption", client=told["client"], name=told["name"])


def _suggestions(ctx: Context) -> dict[str, dict[str, Any]]:
    def subject(told: dict[str, Any]) -> list[str]:
        """What stays the same as evidence grows."""
        reason = "" if told["kind"] in ("pinning", "ca_missing") else told["reason"]
        return [told["kind"], told.get("name") or told.get("client", ""), reason]

    secret = ctx.vault.keyed("suggestions")
    return {_id(secret, subject(told)): told for told in ctx.daemon.ask("suggestions")["suggestions"]}


def _exemptions(ctx: Context) -> dict[str, dict[str, Any]]:
    secret = ctx.vault.keyed("exemptions")
    return {_id(secret, [told["client"], told["name"]]): told for told in ctx.daemon.ask("exemptions")["exemptions"]}


def _id(secret: bytes, subject: list[str]) -> str:
    return hmac.digest(secret, json.dumps(subject).encode(), "sha256")[:12].hex()
