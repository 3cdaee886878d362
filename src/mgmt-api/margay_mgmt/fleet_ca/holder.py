"""The part of the node that keeps a root's key: sign the members' requests, revoke, and destroy the key last of all."""

from sqlalchemy import func
from sqlalchemy.orm import Session

from margay_mgmt.audit.service import record
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import nodes
from margay_mgmt.fleet_ca import records
from margay_mgmt.fleet_ca.models import Root, Subordinate
from margay_mgmt.fleet_ca.signer import Signer

KEY_IS_GONE = "This node no longer has the root's key. Restore its CA backup, or roll over to a new root."


def tend(db: Session, signer: Signer, root: Root) -> str:
    """Returns what stands in the way, if anything."""
    root_id, troubles = records.ca_id(root.certificate or ""), []
    # Judged first, so that a node which is revoked during this round still gets on the CRL.
    spent = is_spent(db, root)
    if signer.stage(root_id) == "fleet_root":
        members = {node.name for node in nodes.members(db)}
        for subordinate in records.subordinates(db, root):
            try:
                if subordinate.is_revoked:
                    _revoke(db, signer, root_id, subordinate)
                elif subordinate.node in members and root.state != "retired":
                    _sign(db, signer, root, subordinate)
            except Problem as problem:
                troubles.append(f"The root cannot serve {subordinate.node}: {problem.detail}")
            db.commit()
        if (state := signer.by_id[root_id]["key"]["state"]) != "ready":
            troubles.insert(0, f"The root's key is {state}, so it can neither sign nor renew its CRL.")
        if spent and not troubles:
            troubles += _destroy(db, signer, root_id)
    elif root.state != "retired":
        troubles.append(KEY_IS_GONE)
    if signer.stage(root_id):
        root.crl = signer.newest_crl(root_id, root.crl)
    if spent and signer.stage(root_id) != "fleet_root":
        root.closed_at = func.now()
    root.trouble = troubles[0] if troubles else ""
    return root.trouble


def is_spent(db: Session, root: Root) -> bool:
    """Until then a node may die with its key, and only the root can revoke it."""
    left = (one for one in records.subordinates(db, root) if not one.is_revoked and one.stage != "retired")
    return root.state == "retired" and root.closed_at is None and not any(left)


def _sign(db: Session, signer: Signer, root: Root, subordinate: Subordinate) -> None:
    if subordinate.csr and not subordinate.chain and root.certificate:
        order = {"id": records.ca_id(root.certificate), "node": subordinate.node, "csr": subordinate.csr}
        signed = signer.change("fleet_sign", **order)["certificate"]
        subordinate.chain = signed + root.certificate
        record(db, None, "fleet_ca.sign", subordinate.node, root=root.id, serial=records.serial(signed))


def _revoke(db: Session, signer: Signer, root_id: str, subordinate: Subordinate) -> None:
    if subordinate.chain and (serial := records.serial(subordinate.chain)) not in signer.by_id[root_id]["revoked"]:
        signer.change("fleet_revoke", id=root_id, serial=serial)
        record(db, None, "fleet_ca.revoke", subordinate.node, root=subordinate.root_id, serial=serial)


def _destroy(db: Session, signer: Signer, root_id: str) -> list[str]:
    try:
        signer.change("fleet_retire", id=root_id)
    except Problem as problem:
        return [f"The root's key cannot be destroyed: {problem.detail}"]
    record(db, None, "fleet_ca.root_destroy", root_id)
    return []
