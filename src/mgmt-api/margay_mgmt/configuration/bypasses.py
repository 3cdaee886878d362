"""A quick bypass: one rule, committed at once, whatever else waits in the draft."""

from datetime import UTC, datetime

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.configuration import commits, history
from margay_mgmt.configuration.documents import Tree, digest
from margay_mgmt.configuration.schemas import BypassCommitted, BypassRequest, CommitRequest
from margay_mgmt.configuration.service import COMPILE_SECONDS, for_this_node, normalised
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused
from margay_mgmt.core.problems import Problem

MAX_NAME_BYTES = 128
# The request's field for each setting of the rule.
_FIELDS = {"name": "name", "names": "name", "clients": "client", "expires": "expires", "note": "note"}


def add(db: Session, ctx: Context, caller: Caller, request: BypassRequest) -> BypassCommitted:
    rule = _rule(request)
    head = history.lock(db, ctx)
    commits.refuse_while_pending(head)
    # Asking again replaces the earlier rule, and so renews it.
    earlier = (rule["name"], "bypass")
    rules = [it for it in head.running.document.get("rules", []) if (it.get("name"), it["action"]) != earlier]
    # No higher than it must be, so that it lifts as few blocks as it can.
    index = next((at for at, it in enumerate(rules) if it["action"] == "inspect"), len(rules))
    document = head.running.document | {"rules": [*rules[:index], rule, *rules[index:]]}
    commit = CommitRequest.model_construct(comment=rule["name"] + (f": {request.note}" if request.note else ""))
    try:
        _refuse_if_blocked(ctx, document, request)
        done = commits.apply(db, ctx, caller, head, "bypass", document, commit)
    except Refused as refusal:
        key = (refusal.field or "").removeprefix(f"rules.{index}.").partition(".")[0]
        if key not in _FIELDS:
            raise
        raise Refused(refusal.detail, refusal.code, _FIELDS[key]) from None
    return BypassCommitted(**dict(done), rule=rule["name"])


def _rule(request: BypassRequest) -> Tree:
    name = f"bypass {request.name.lower()}" + (f" for {request.client}" if request.client else "")
    if len(name.encode()) > MAX_NAME_BYTES:
        name = f"{name.encode()[: MAX_NAME_BYTES - 9].decode(errors='ignore')}~{digest(name)[:8]}"
    rule: Tree = {"name": name, "action": "bypass", "names": [request.name]}
    if request.client:
        rule["clients"] = [request.client]
    if not request.proof:
        rule["proof"] = False
    if request.note:
        rule["note"] = request.note
    if request.expires:
        if request.expires <= datetime.now(UTC):
            raise Problem(422, "invalid", "The time has passed.", field="expires")
        rule["expires"] = request.expires.isoformat(timespec="seconds")
    return rule


def _refuse_if_blocked(ctx: Context, document: Tree, request: BypassRequest) -> None:
    """Only for one name and one client or all; a wildcard or a network has no single answer."""
    if any(mark in request.name + (request.client or "") for mark in "*|/"):
        return
    # The document first: its errors name their setting, and those of the question do not.
    normalised(ctx, document=document)
    question = {"host": request.name.lstrip("."), "client": request.client}
    answer = ctx.daemon.ask("explain", timeout=COMPILE_SECONDS, document=for_this_node(ctx, document), **question)
    if answer["action"] == "block":
        detail = f"The rule {answer['rule']} blocks this name, and a quick bypass would not lift that. Edit the rule."
        raise Problem(409, "blocked", detail, field="name")
