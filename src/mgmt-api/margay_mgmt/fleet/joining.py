"""A new node's side of joining."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core import membership
from margay_mgmt.core.context import Context
from margay_mgmt.core.paths import write_whole
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import database, moving, nodes
from margay_mgmt.fleet.invitation import Invitation
from margay_mgmt.fleet.models import JoinToken
from margay_mgmt.fleet.schemas import FleetJoining
from margay_mgmt.flows.privacy import RESTORED_KEY


def join(ctx: Context, caller: Caller, joining: FleetJoining, url: str) -> None:
    """A box that cannot reach the database stays as it was, and its name stays free."""
    nodes.require_lone(ctx)
    invitation = Invitation.from_token(joining.token)
    with moving.leaving(ctx) as own:
        if moving.has_flows(own) and not joining.discard_flow_log:
            detail = "Joining deletes the flows that this box has logged. Back them up, or agree to lose them."
            raise Problem(409, "has_flow_log", detail, "discard_flow_log")
        given = invitation.redeem(joining.name)
        login = given.database
        member = membership.Membership(node=joining.name, database=login, owner=given.owner, vault_key=given.vault_key)
        with (
            database.transaction(ctx, login, member.owner) as connection,
            Session(connection, info={"node": member.node}) as fleet,
        ):
            if not fleet.scalar(delete(JoinToken).where(JoinToken.role == login.user).returning(JoinToken.digest)):
                raise Problem(422, "bad_token", "Joining took too long. Make a new token.", "token")
            nodes.require_free_name(fleet, member.node)
            moving.enter(own, fleet, member, url)
            # The caller's account is this box's, and must not pass for one of the fleet's.
            record(fleet, None, "fleet.join", member.node, url=url, local_user=caller.name, address=caller.address)
            fleet.commit()
        record(own, caller, "fleet.join", member.node, database=database.address(login), through=invitation.url)
        # So that a client has one pseudonym, and one erasure, at every node.
        write_whole(ctx.folder / RESTORED_KEY, bytes.fromhex(given.pseudonym_key))
        membership.write(ctx.folder, member)
