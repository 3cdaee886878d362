"""A node's turn in the rollout of a root."""

from sqlalchemy import select

from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet_ca import member, records
from margay_mgmt.fleet_ca.models import Root
from margay_mgmt.fleet_ca.signer import Signer
from margay_mgmt.rollouts.procedure import Procedure, Turn

# Of a second each: enough for the root's node to answer a request, if it is up.
MOST_WAITS = 60


def activate_here(ctx: Context, turn: Turn) -> str | None:
    with ctx.sessions.begin() as db:
        root = db.scalars(select(Root).filter_by(state="active")).one()
        own, signer = records.subordinate_of(db, root, ctx.node, locked=True), Signer(ctx)
        if own and own.chain and signer.stage(ca_id := records.ca_id(own.chain)):
            # Noted first, because this process may die with the new CA signing and untested.
            if signer.active() != ca_id:
                turn.save("Tests its CA.", before=signer.active())
            member.activate(db, ctx, signer, own, ca_id, turn.progress.get("before", ca_id))
            return f"Signs with CA {ca_id[:16]}."
    waits = turn.progress.get("waits", 0)
    if waits >= MOST_WAITS:
        turn.save("", waits=0)
        why = (own and own.trouble) or root.trouble or "Its request has not been signed."
        raise Problem(409, "not_ready", f"This node has no CA under {records.title(root)}. {why}")
    turn.save("Waits for its CA.", waits=waits + 1)
    return None


PROCEDURES = [Procedure("ca", activate_here, kept_for_retry=("before",))]
