"""Making a lone box the first node of a fleet."""

import contextlib

import psycopg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.core import membership
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import database, moving, nodes, roles
from margay_mgmt.migrations import migrate_within


def found(ctx: Context, caller: Caller, site: membership.Login, name: str, url: str) -> None:
    """After a failure the box and the database are as they were."""
    nodes.require_lone(ctx)
    try:
        with moving.leaving(ctx) as own:
            with database.transaction(ctx, site) as connection:
                owner = roles.establish(connection)
                login = roles.add_login(connection, site)
            member = membership.Membership(node=name, database=login, owner=owner, vault_key=ctx.vault.export())
            try:
                _move(ctx, caller, own, member, url)
                membership.write(ctx.folder, member)
            except Exception:
                with contextlib.suppress(Problem, DBAPIError), database.transaction(ctx, site) as connection:
                    roles.dismantle(connection, owner, login.user)
                raise
    except (DBAPIError, psycopg.Error) as error:
        # Once the membership is written, the box is a member whatever else failed.
        if not membership.exists(ctx.folder):
            cause = database.cause(getattr(error, "orig", error))
            raise Problem(422, "database_unfit", f"The fleet could not be founded: {cause}", "database") from None


def _move(ctx: Context, caller: Caller, own: Session, member: membership.Membership, url: str) -> None:
    with database.transaction(ctx, member.database, member.owner) as connection:
        migrate_within(connection)
        moving.copy_all(own, connection, ctx.node, member.node)
        with Session(connection, info={"node": member.node}) as fleet:
            moving.enter(own, fleet, member, url)
            record(fleet, caller, "fleet.found", member.node, database=database.address(member.database), url=url)
            fleet.commit()
