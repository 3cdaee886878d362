"""What the daemon has in force."""

import json
import time
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import select

from margay_mgmt.configuration import own_settings
from margay_mgmt.configuration.documents import Tree, digest, sparse
from margay_mgmt.configuration.label import Label
from margay_mgmt.configuration.models import ConfigRevision, NodeConfiguration
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused, Unavailable
from margay_mgmt.files import sharing

CACHE_SECONDS = 1.0
REFRESH_SECONDS = 3.0
# Compiling reads every list, which may hold a million names.
COMPILE_SECONDS = 120.0

# By state folder, of which a process serves one: when the daemon was asked, and its document.
_known: dict[Path, tuple[float, Tree]] = {}


@dataclass(frozen=True)
class Revert:
    serial: int
    time: datetime
    cause: str


@dataclass(frozen=True)
class Running:
    document: Tree
    digest: str
    serial: int
    managed: bool
    label: Label | None
    deadline: datetime | None
    last_revert: Revert | None

    @property
    def revert(self) -> Revert | None:
        """The revert that made this revision, if one did."""
        last = self.last_revert
        return last if last and last.serial + 1 == self.serial else None


def running(ctx: Context, timeout: float = 30) -> Running:
    asked = time.monotonic()
    reply = ctx.daemon.ask("config", timeout=timeout)
    document = sparse(reply["document"])
    remember(ctx, document, asked)
    pending, last = reply["pending"], reply["last_revert"]
    revert = Revert(last["serial"], moment(last["time"]), last["cause"]) if last else None
    # After a revert, the label is that of the older commit which came back.
    is_own_label = reply["managed"] and not (revert and revert.serial + 1 == reply["serial"])
    return Running(
        document=document,
        digest=digest(document),
        serial=reply["serial"],
        managed=reply["managed"],
        label=Label.parse(reply["label"]) if is_own_label else None,
        deadline=moment(pending["deadline"]) if pending else None,
        last_revert=revert,
    )


def in_force(ctx: Context) -> dict[str, Any]:
    """The document in force, at most a second old; the last one known while the daemon is down. Do not change it."""
    known = _known.get(ctx.state)
    if known and time.monotonic() - known[0] < CACHE_SECONDS:
        return known[1]
    if known:
        # Renewed first, so that a daemon that hangs holds up one caller a second, not all.
        remember(ctx, _known[ctx.state][1], time.monotonic())
    try:
        running(ctx, REFRESH_SECONDS)
    except Unavailable:
        if ctx.state not in _known:
            remember(ctx, _last_recorded(ctx), time.monotonic())
    return _known[ctx.state][1]


def remember(ctx: Context, document: Tree, asked: float) -> None:
    """An answer that was overtaken by a later one is ignored."""
    if ctx.state not in _known or _known[ctx.state][0] <= asked:
        _known[ctx.state] = asked, document


def normalised(ctx: Context, document: Tree) -> Tree:
    """Has the daemon read and validate a document, without compiling it."""
    checked: Tree = check(ctx, document, parse_only=True)["document"]
    return checked


def parsed(ctx: Context, text: str) -> Tree:
    """The same for a file's text."""
    try:
        return sparse(ctx.daemon.ask("check", timeout=COMPILE_SECONDS, parse_only=True, text=text)["document"])
    except Refused:
        # A fleet's export may name paths of another node, for which this one has its own.
        if ctx.in_fleet:
            with suppress(ValueError, TypeError, RecursionError, Refused):
                return normalised(ctx, json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text))
        raise


def check(ctx: Context, document: Tree, parse_only: bool = False) -> dict[str, Any]:
    """The daemon's `warnings`, its `sensitive` findings, and the `document` as it reads it."""
    own = own_of(ctx)
    if not parse_only:
        sharing.fetch(ctx, document)
    local = own_settings.for_node(document, own)
    checked = ctx.daemon.ask("check", timeout=COMPILE_SECONDS, document=local, parse_only=parse_only)
    return checked | {"document": own_settings.for_fleet(sparse(checked["document"]), document, own)}


def for_this_node(ctx: Context, document: Tree) -> Tree:
    """A document of the fleet, for a question to this node's daemon."""
    sharing.fetch(ctx, document)
    return own_settings.for_node(document, own_of(ctx))


def own_of(ctx: Context) -> Tree:
    if not ctx.in_fleet:
        return {}
    with ctx.sessions() as db:
        own: Tree | None = db.scalar(select(NodeConfiguration.own).filter_by(node=ctx.node))
    # A node that has only just joined has no row yet.
    return own_settings.differences(_last_recorded(ctx), running(ctx).document) if own is None else own


def moment(unix_seconds: float) -> datetime:
    return datetime.fromtimestamp(unix_seconds, UTC)


def _last_recorded(ctx: Context) -> Tree:
    """An unconfirmed revision is passed over: the daemon undoes it when it starts."""
    kept = select(ConfigRevision.document).where(ConfigRevision.state.in_(("applied", "confirmed")))
    with ctx.sessions() as db:
        return db.scalar(kept.order_by(ConfigRevision.number.desc()).limit(1)) or {}
