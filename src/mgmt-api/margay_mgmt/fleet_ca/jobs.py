from sqlalchemy import func, select, update

from margay_mgmt.alarms.service import clear_alarm, raise_alarm
from margay_mgmt.core.context import Context
from margay_mgmt.core.jobs import Job
from margay_mgmt.fleet import nodes
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.fleet_ca import holder, member, records, views
from margay_mgmt.fleet_ca.models import Subordinate
from margay_mgmt.fleet_ca.signer import Signer

ALARM = "fleet_ca"
LEFT_OVER = "ca_of_former_fleet"


def tend_roots(ctx: Context) -> None:
    if not ctx.in_fleet:
        return
    with ctx.sessions() as db:
        revoked = select(FleetNode.name).where(FleetNode.revoked_at.is_not(None))
        unmarked = update(Subordinate).filter_by(is_revoked=False).where(Subordinate.node.in_(revoked))
        db.execute(unmarked.values(is_revoked=True))
        db.commit()
        members, troubles = {node.name for node in nodes.members(db)}, []
        for root in records.tended_roots(db):
            own, signer = member.claim(db, ctx, root), Signer(ctx)
            found = [member.tend(db, signer, root, own)] if own else []
            db.commit()
            db.expire_all()
            if root.holder == ctx.node:
                found.append(holder.tend(db, signer, root))
            elif root.holder not in members and holder.is_spent(db, root):
                root.closed_at = func.now()
            if nodes.speaks_for_all(db, ctx):
                found += views.dangers(root, members)
            troubles += [f"Root {root.id}: {trouble}" for trouble in found if trouble]
            db.commit()
        if troubles:
            raise_alarm(db, ctx, ALARM, " ".join(troubles))
        else:
            clear_alarm(db, ctx, ALARM)
        db.commit()


def watch_left_over_ca(ctx: Context) -> None:
    """A box that has left cannot learn whether its fleet revoked the CA."""
    subject = ""
    if not ctx.in_fleet:
        signer = Signer(ctx)
        subject = signer.by_id[signer.active()]["subject"]
    with ctx.local.sessions.begin() as db:
        if f"CN={member.TITLE_START}" in subject:
            raise_alarm(db, ctx, LEFT_OVER, f"This box is in no fleet, but signs with {subject}.")
        else:
            clear_alarm(db, ctx, LEFT_OVER)


JOBS = [Job("fleet_ca.tend", 1, tend_roots), Job("fleet_ca.left_over", 10, watch_left_over_ca)]
