"""A root and its nodes, as an operator sees them."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from sqlalchemy import select
from sqlalchemy.orm import Session

from margay_mgmt.fleet import nodes
from margay_mgmt.fleet_ca import records
from margay_mgmt.fleet_ca.models import Root, Subordinate
from margay_mgmt.fleet_ca.schemas import FleetRoot, NodeCa, NodeState, RootStep
from margay_mgmt.trust import certificates

MOST_LISTED = 50
# A CRL lasts for 30 days, and is renewed each day.
CRL_WARNING = timedelta(days=27)
READY = ("staged", "canary", "active", "previous")
SIGNING = ("canary", "active")


def newest(db: Session) -> list[FleetRoot]:
    return [describe(db, root) for root in db.scalars(select(Root).order_by(Root.id.desc()).limit(MOST_LISTED))]


def describe(db: Session, root: Root) -> FleetRoot:
    members, subordinates = {node.name for node in nodes.members(db)}, records.subordinates(db, root)
    cas = [_node(root, one, one.is_revoked or one.node not in members) for one in subordinates]
    if root.state in ("staged", "active"):
        absent = members - {one.node for one in subordinates if not one.is_revoked}
        cas += [NodeCa(node=name, state="waiting", detail="", ca_id=None, serial=None) for name in absent]
    return FleetRoot.model_validate(
        {
            "id": root.id,
            "source": "own" if root.holder else "external",
            "state": root.state,
            "holder": root.holder,
            "certificate": root.certificate and certificates.describe(records.certificate(root.certificate)),
            "created_at": root.created_at,
            "rollout": root.rollout,
            "steps": _steps(root, {ca.state for ca in cas} - {"revoking", "revoked"}),
            "warnings": dangers(root, members) + ([root.trouble] if root.trouble else []),
            "nodes": sorted(cas, key=lambda ca: ca.node),
        }
    )


def dangers(root: Root, members: set[str]) -> list[str]:
    """What the root's own node cannot report."""
    if root.holder is None or root.state == "retired":
        return []
    if root.holder not in members:
        return [
            f"The root's key is on {root.holder}, which was revoked, so it can neither sign nor revoke. "
            "Roll over to a new root, and remove this one from the clients."
        ]
    until = x509.load_der_x509_crl(root.crl).next_update_utc if root.crl else None
    if until and until < datetime.now(UTC) + CRL_WARNING:
        return [f"{root.holder} has not renewed the root's CRL, which lapses on {until:%Y-%m-%d}."]
    return []


def _node(root: Root, subordinate: Subordinate, is_revoked: bool) -> NodeCa:
    chain, detail = subordinate.chain, subordinate.trouble
    state = subordinate.stage or ("signed" if chain else "requested" if subordinate.csr else "waiting")
    if is_revoked:
        state, detail = "revoked", ""
        if chain and root.holder is None:
            detail = f"Revoke the serial {records.serial(chain)} in your PKI."
        elif chain and subordinate.stage != "retired" and not _is_listed(root, chain):
            state, detail = "revoking", f"Waits for {root.holder} to put it on the root's CRL."
    ids = {"ca_id": chain and records.ca_id(chain), "serial": chain and records.serial(chain)}
    return NodeCa.model_validate({"node": subordinate.node, "state": state, "detail": detail, **ids})


def _is_listed(root: Root, chain: str) -> bool:
    serial = records.certificate(chain).serial_number
    return root.crl is not None and any(entry.serial_number == serial for entry in x509.load_der_x509_crl(root.crl))


def _steps(root: Root, states: set[NodeState]) -> list[RootStep]:
    fits: dict[RootStep, bool] = {
        "answer": root.holder is None and not states.isdisjoint(("requested", "signed")),
        "activate": states.issubset(READY) and states != {"active"},
        "retire": root.state != "active" and states.isdisjoint(SIGNING),
    }
    return [step for step, does in fits.items() if does and root.state != "retired"]
