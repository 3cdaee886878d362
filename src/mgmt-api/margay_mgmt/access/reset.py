"""For a lost administrator: `margay-stack --reset-admin` or `python -m margay_mgmt.access.reset NAME`, on the box."""

import argparse
import os
import secrets
import sys
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import delete, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from margay_mgmt.access import passwords, service, sessions, tokens
from margay_mgmt.access.models import Throttle, User
from margay_mgmt.access.schemas import UserName
from margay_mgmt.audit.service import record
from margay_mgmt.configuration.admission import listed
from margay_mgmt.configuration.commits import admit_every_client
from margay_mgmt.configuration.service import in_force
from margay_mgmt.core.context import Context, open_context
from margay_mgmt.core.problems import Problem


def reset(db: Session, name: str) -> str:
    """Makes `name` an administrator whose only credential is the password returned."""
    password = secrets.token_urlsafe(18)
    service.lock_accounts(db)
    user = service.find(db, name) or service.create_user(db, name, "administrator")
    user.role, user.disabled, user.password_hash = "administrator", False, passwords.hashed(password)
    user.oidc_issuer = user.oidc_subject = None
    service.remove_totp(user)
    sessions.end_all(db, user)
    tokens.revoke_all(db, user)
    db.execute(delete(Throttle))
    record(db, None, "user.reset", user.name)
    return password


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m margay_mgmt.access.reset",
        description="Makes NAME an administrator with a new password and no authenticator, sessions or tokens.",
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--state", type=Path, default=os.environ.get("MARGAY_STATE", "var"), help="the state folder")
    arguments = parser.parse_args()
    print_way_in(arguments.state, arguments.name)


def print_way_in(state: Path, name: str) -> None:
    try:
        name = name and TypeAdapter(UserName).validate_python(name)
        if not (state / "mgmt" / "secret.key").exists():
            sys.exit(f"{state} is not the state folder of a Margay with its API. Name it with --state.")
        ctx = open_context(state)
        print(_way_in(ctx, name), flush=True)
        _lift_lock_out(ctx)
    except ValidationError:
        sys.exit("A name has letters, digits and . _ @ + - only, and at most 128 of them.")
    except OperationalError:
        sys.exit("The database does not answer. Start Margay first, and run this as the same user.")
    except OSError as error:
        sys.exit(str(error))


def _way_in(ctx: Context, name: str) -> str:
    """Without a name it is for the oldest local administrator, or for the set-up if that is still to come."""
    if not name and (code := service.setup_code(ctx)):
        return f"There is no account yet. Set-up code: {code}"
    with ctx.sessions.begin() as db:
        local = select(User.name).filter_by(role="administrator", oidc_subject=None)
        name = name or db.scalar(local.order_by(User.disabled, User.id).limit(1)) or "admin"
        return f"The password of {name} is now: {reset(db, name)}"


def _lift_lock_out(ctx: Context) -> None:
    """A failure is only told: the new password stands, and the caller may be among those admitted."""
    try:
        with ctx.sessions.begin() as db:
            networks = admit_every_client(db, ctx)
    except Problem as problem:
        if networks := listed(in_force(ctx)):
            print(f"management.clients still admits only {', '.join(networks)}: {problem.detail}")
        return
    if networks:
        print(f"management.clients now admits every address. Set it again; it was {', '.join(networks)}.")


if __name__ == "__main__":
    main()
