"""What the routes do beside searching: exports, open flows and the log's own figures."""

from collections.abc import Iterator

import orjson
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.core.daemon import Refused
from margay_mgmt.core.problems import Problem
from margay_mgmt.flows import conditions, layout, retention, search, splitting, views
from margay_mgmt.flows.language import EVERYTHING, Filter
from margay_mgmt.flows.models import blocks, spans, state
from margay_mgmt.flows.privacy import Screen
from margay_mgmt.flows.schemas import LogSettings, LogUsage, OpenFlows

EXPORT_PAGE = 2000
# The most that the daemon lists.
MOST_OPEN = 10_000


def export(ctx: Context, question: search.Question, limit: int) -> Iterator[str]:
    """A transaction for each page, so that a slow download holds up nothing."""
    yield views.csv_head()
    start: int | None = layout.LAST_POSITION
    while start is not None and limit > 0:
        with ctx.sessions() as db:
            found = search.page(db, question, start, min(limit, EXPORT_PAGE))
        yield views.csv_lines(found.events)
        start, limit = found.resume_at, limit - len(found.events)


def open_flows(db: Session, ctx: Context, tree: Filter, limit: int) -> OpenFlows:
    reply = ctx.daemon.ask("flows", limit=limit if tree == EVERYTHING else MOST_OPEN)
    screen = Screen(db, ctx, options.load(db, LogSettings))
    events = splitting.parse(orjson.dumps(reply["flows"]))
    for event in events:
        screen.conceal(event)
    found = conditions.matching(db, tree, events)
    items = [views.detail(None, event) for event in found[:limit]]
    return OpenFlows(items=items, open=reply["open"], truncated=reply["truncated"] or len(found) > limit)


def end_flow(ctx: Context, flow_id: str) -> None:
    try:
        ctx.daemon.ask("end_flow", id=flow_id)
    except Refused as refusal:
        if refusal.detail.lower().startswith("no open flow"):
            raise Problem(404, "not_found", "No open flow has this id.") from None
        raise


def usage(db: Session, ctx: Context) -> LogUsage:
    oldest, newest = db.execute(select(func.min(blocks.c.oldest), func.max(blocks.c.newest))).one()
    counts = select(state.c.lost, state.c.unreadable)
    lost, unreadable = db.execute(counts).first() or (0, 0)
    return LogUsage(
        bytes=retention.size(db)[0],
        partitions=db.scalar(select(func.count()).select_from(spans)) or 0,
        oldest=oldest,
        newest=newest,
        sequence=layout.spool_place(db, ctx)[1],
        lost=lost,
        unreadable=unreadable,
    )
