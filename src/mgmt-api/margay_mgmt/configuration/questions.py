"""What the policy says of one flow, and what the draft would say of recent ones. The daemon answers both."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import drafts
from margay_mgmt.configuration.schemas import (
    ExplainRequest,
    Explanation,
    Replay,
    ReplayedFlow,
    ReplayRequest,
    ReplayTransition,
    ReplayVerdict,
)
from margay_mgmt.configuration.service import COMPILE_SECONDS, for_this_node
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.flows.recent import for_replay

MAX_TRANSITIONS = 100


def explain(db: Session, ctx: Context, request: ExplainRequest) -> Explanation:
    question = request.model_dump(mode="json", exclude={"draft"}, exclude_none=True)
    if request.draft and (draft := drafts.read(db, ctx)).row:
        question["document"] = for_this_node(ctx, draft.document)
    return Explanation.model_validate(ctx.daemon.ask("explain", timeout=COMPILE_SECONDS, **question))


def replay(db: Session, ctx: Context, caller: Caller, request: ReplayRequest) -> Replay:
    if not caller.can("config:read"):
        raise Problem(403, "forbidden", "This needs the scope config:read too, which your token lacks.")
    draft = drafts.read(db, ctx)
    since = request.since or datetime.now(UTC) - timedelta(days=1)
    flows = for_replay(db, since, request.flows)
    facts = [flow.facts for flow in flows]
    document = for_this_node(ctx, draft.document)
    changed = ctx.daemon.ask("replay", timeout=COMPILE_SECONDS, document=document, flows=facts)["changed"]
    changed.sort(key=lambda change: -flows[change["index"]].count)
    counts: Counter[tuple[str, str, str, str]] = Counter()
    for change in changed:
        before, after = change["before"], change["after"]
        counts[before["action"], before["rule"], after["action"], after["rule"]] += flows[change["index"]].count
    items = []
    for change in changed[: request.limit]:
        flow = flows[change["index"]]
        shown = dict(zip(("client", "destination", "port", "name"), flow.facts, strict=False))
        seen = {"count": flow.count, "last_seen": flow.last_seen, "flow_id": flow.flow_id}
        items.append(ReplayedFlow.model_validate(change | shown | seen))
    # The answer is browsing history, as a search's is.
    record(db, caller, "config.replay", "draft", since=since, listed=len(items))
    return Replay(
        etag=draft.etag,
        since=since,
        flows=sum(flow.count for flow in flows),
        changed=counts.total(),
        distinct_changed=len(changed),
        transitions=[
            ReplayTransition(before=_verdict(*key[:2]), after=_verdict(*key[2:]), count=count)
            for key, count in counts.most_common(MAX_TRANSITIONS)
        ],
        items=items,
    )


def _verdict(action: str, rule: str) -> ReplayVerdict:
    return ReplayVerdict.model_validate({"action": action, "rule": rule})
