"""Each node's part: ask for a CA under each root, take it in, publish the others' CRLs, and destroy it in the end."""

import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from margay_mgmt.audit.service import record
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet.models import FleetNode
from margay_mgmt.fleet_ca import records
from margay_mgmt.fleet_ca.models import Root, Subordinate
from margay_mgmt.fleet_ca.signer import Signer, encoded
from margay_mgmt.rollouts.models import Rollout
from margay_mgmt.status.service import self_test

# What a common name has room for.
NODE_CHARACTERS_SHOWN = 43
TITLE_START = "Margay node "


def claim(db: Session, ctx: Context, root: Root) -> Subordinate | None:
    """This node's CA under the root, locked. Look at the signer only after this: a turn may have been changing it."""
    if root.state in ("staged", "active") and not records.subordinate_of(db, root, ctx.node):
        title = f"{TITLE_START}{ctx.node[:NODE_CHARACTERS_SHOWN]} {secrets.token_hex(4).upper()}"
        db.add(Subordinate(root_id=root.id, node=ctx.node, title=title))
        # The name must be stored before a key has it.
        db.commit()
    return records.subordinate_of(db, root, ctx.node, locked=True)


def tend(db: Session, signer: Signer, root: Root, own: Subordinate) -> str:
    """Returns what stands in the way, if anything."""
    try:
        (_end if root.state == "retired" else _obtain)(db, signer, root, own)
        if own.chain and (stage := signer.stage(records.ca_id(own.chain))):
            own.stage, own.crl = stage, signer.newest_crl(records.ca_id(own.chain), own.crl)
            if stage == "staged" and _has_no_turn(db, root, own):
                signer.change("activate", id=records.ca_id(own.chain))
                _note_activation(db, own)
            _publish_crls(db, signer, root)
    except Problem as problem:
        own.trouble = problem.detail
    else:
        own.trouble = ""
    return own.trouble


def activate(db: Session, ctx: Context, signer: Signer, own: Subordinate, ca_id: str, before: str) -> None:
    """If the live self-test fails under it, the CA that signed `before` takes over again."""
    if signer.active() != ca_id:
        signer.change("activate", id=ca_id)
    try:
        if failed := [f"{check.name}: {check.detail}" for check in self_test(ctx).checks if not check.ok]:
            raise Problem(422, "self_test_failed", f"The self-test fails under the new CA: {failed[0]}")
    except Problem:
        if before != ca_id:
            signer.change("activate", id=before)
        raise
    _note_activation(db, own)


def _note_activation(db: Session, own: Subordinate) -> None:
    own.stage = "active"
    record(db, None, "fleet_ca.node_activate", own.node, root=own.root_id)


def _obtain(db: Session, signer: Signer, root: Root, own: Subordinate) -> None:
    request_id = signer.pending(own.title)
    if own.csr is None:
        order = {**root.node_order, "common_name": own.title}
        own.csr = signer.request(request_id) if request_id else signer.change("csr", **order)["csr"]
    elif own.chain and request_id:
        signer.change("import", files=[encoded(own.chain.encode())])
    elif not request_id and not (own.chain and signer.stage(records.ca_id(own.chain))):
        # Someone discarded it here. The next round asks anew.
        own.is_revoked = True
        record(db, None, "fleet_ca.key_lost", own.node, root=root.id)


def _end(db: Session, signer: Signer, root: Root, own: Subordinate) -> None:
    ca_id = signer.pending(own.title) or (own.chain and records.ca_id(own.chain))
    if ca_id and (stage := signer.stage(ca_id)) not in (None, "retired"):
        if stage in ("active", "canary"):
            own.stage = stage
            raise Problem(409, "wrong_stage", "This node still signs under a retired root. Activate another CA here.")
        signer.change("retire" if stage == "previous" else "discard", id=ca_id)
        record(db, None, "fleet_ca.node_retire", own.node, root=root.id, ca=ca_id)
    own.stage = "retired"


def _has_no_turn(db: Session, root: Root, own: Subordinate) -> bool:
    """A node that joined after the rollout began is not in it, and no client trusts the CA that it came with."""
    joined = db.get_one(FleetNode, own.node).joined_at
    is_late = root.state == "active" and root.activated_at is not None and joined > root.activated_at
    # Only a finished rollout shows that the root works.
    return is_late and db.scalar(select(Rollout.state).filter_by(id=root.rollout)) in (None, "done")


def _publish_crls(db: Session, signer: Signer, root: Root) -> None:
    """One that is refused holds up no other."""
    lists = [(root.certificate, root.crl)]
    lists += [(other.chain, other.crl) for other in records.subordinates(db, root) if not other.is_revoked]
    refusals = []
    for pem, crl in lists:
        if pem and crl and not signer.stage(ca_id := records.ca_id(pem)) and not signer.publishes(ca_id, crl):
            try:
                signer.change("fleet_publish", certificate=pem, crl=encoded(crl))
            except Problem as problem:
                refusals.append(f"The CRL of CA {ca_id[:16]} cannot be published: {problem.detail}")
    if refusals:
        raise Problem(422, "not_published", refusals[0])
