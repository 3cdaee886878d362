"""A member's side of joining: a token, which buys one login."""

import secrets
from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from sqlalchemy import ColumnElement, delete, func, insert, select
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.access.models import User
from margay_mgmt.access.secret import digest
from margay_mgmt.audit.service import record
from margay_mgmt.core import membership, web
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import nodes, roles
from margay_mgmt.fleet.invitation import Invitation
from margay_mgmt.fleet.models import FleetNode, JoinToken
from margay_mgmt.fleet.schemas import Enrolment, EnrolmentRequest, IssuedJoinToken, NewJoinToken
from margay_mgmt.flows.privacy import pseudonym_key

MOST_TOKENS = 100
# A login that no node has taken up by then is dropped.
TIME_TO_JOIN = timedelta(minutes=5)


def issue(db: Session, ctx: Context, caller: Caller, wanted: NewJoinToken) -> IssuedJoinToken:
    nodes.require_fleet(ctx)
    if db.execute(select(func.count(JoinToken.digest))).scalar_one() >= MOST_TOKENS:
        raise Problem(409, "too_many", f"There may be {MOST_TOKENS} tokens. Wait until some have expired.")
    served = x509.load_pem_x509_certificate((ctx.folder / web.FOLDER / web.SERVED).read_bytes())
    url = wanted.url or db.get_one(FleetNode, ctx.node).url
    invitation = Invitation(url=url, sha256=served.fingerprint(SHA256()).hex(), secret=secrets.token_urlsafe(32))
    expiry = func.now() + timedelta(minutes=wanted.expires_minutes)
    row = insert(JoinToken).values(digest=digest(invitation.secret), issuer=caller.name, expires_at=expiry)
    expires_at = db.execute(row.returning(JoinToken.expires_at)).scalar_one()
    record(db, caller, "fleet.token", expires_at=expires_at)
    return IssuedJoinToken(token=invitation.token(), expires_at=expires_at)


def redeem(db: Session, ctx: Context, address: str, request: EnrolmentRequest) -> Enrolment:
    # A token is worth no more than the account that made it.
    administrators = select(User.name).where(User.role == "administrator", ~User.disabled)
    usable = JoinToken.role.is_(None), JoinToken.expires_at > func.now(), JoinToken.issuer.in_(administrators)
    token = db.scalar(select(JoinToken).where(JoinToken.digest == digest(request.secret), *usable).with_for_update())
    if token is None or (member := membership.read(ctx.folder)) is None:
        raise Problem(403, "bad_token", "The token is unknown, spent or expired. Make a new one.")
    nodes.require_free_name(db, request.name)
    login = roles.add_login(db.connection(), member.database)
    token.role, token.expires_at = login.user, func.now() + TIME_TO_JOIN
    record(db, None, "fleet.enrol", request.name, issuer=token.issuer, address=address, role=login.user)
    keys = {"vault_key": member.vault_key, "pseudonym_key": pseudonym_key(ctx).hex()}
    return Enrolment(database=login, owner=member.owner, **keys)


def sweep(db: Session) -> None:
    withdraw(db, JoinToken.expires_at < func.now())


def withdraw(db: Session, *conditions: ColumnElement[bool]) -> None:
    for role in db.scalars(delete(JoinToken).where(*conditions).returning(JoinToken.role)).all():
        if role:
            roles.bar_login(db.connection(), role)
