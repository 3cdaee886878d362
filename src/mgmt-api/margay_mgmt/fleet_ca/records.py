"""Reading the roots and subordinates in the database."""

from datetime import timedelta

from cryptography import x509
from sqlalchemy import func, or_, select, text
from sqlalchemy.orm import Session

from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet_ca.models import Root, Subordinate
from margay_mgmt.trust.certificates import fingerprint

# Time for the last CRLs to reach every node.
TENDED_AFTER_CLOSING = timedelta(days=7)


def lock(db: Session) -> None:
    """For whoever changes the state of a root."""
    db.execute(text("SELECT pg_advisory_xact_lock(hashtext('fleet_ca'))"))


def find(db: Session, root_id: int) -> Root:
    if root := db.get(Root, root_id):
        return root
    raise Problem(404, "not_found", "The fleet has no root with this id.")


def tended_roots(db: Session) -> list[Root]:
    is_recent = or_(Root.closed_at.is_(None), Root.closed_at > func.now() - TENDED_AFTER_CLOSING)
    return list(db.scalars(select(Root).where(is_recent).order_by(Root.id)))


def subordinates(db: Session, root: Root) -> list[Subordinate]:
    return list(db.scalars(select(Subordinate).filter_by(root_id=root.id).order_by(Subordinate.id)))


def subordinate_of(db: Session, root: Root, node: str, *, locked: bool = False) -> Subordinate | None:
    query = select(Subordinate).filter_by(root_id=root.id, node=node, is_revoked=False)
    return db.scalar(query.with_for_update().execution_options(populate_existing=True) if locked else query)


def certificate(pem: str) -> x509.Certificate:
    """The first of a chain."""
    return x509.load_pem_x509_certificate(pem.encode())


def ca_id(pem: str) -> str:
    return fingerprint(certificate(pem))


def serial(pem: str) -> str:
    return f"{certificate(pem).serial_number:x}"


def title(root: Root) -> str:
    return f"root {root.id}"
