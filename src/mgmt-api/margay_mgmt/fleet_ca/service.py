"""What an operator does with the fleet's roots. The nodes' jobs carry it out."""

from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.audit.service import record
from margay_mgmt.ca import service as ca
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import nodes
from margay_mgmt.fleet_ca import answers, records, views
from margay_mgmt.fleet_ca.models import Root, Subordinate
from margay_mgmt.fleet_ca.schemas import ExternalRootOrder, FleetRoot, FleetRootFormat, FleetRootOrder
from margay_mgmt.rollouts import service as rollouts
from margay_mgmt.trust import certificates

# Each takes up to two of the 16 places in a signer.
MOST_ROOTS = 4


def generate(db: Session, ctx: Context, caller: Caller, order: FleetRootOrder) -> FleetRoot:
    _check_room(db, ctx)
    detail = order.model_dump(exclude_none=True, exclude={"store"})
    with attempt(db, caller, "fleet_ca.generate", **detail, store=order.store and order.store.kind):
        made = ca.ask(ctx, "fleet_generate", **order.model_dump(exclude_none=True, exclude={"node_token"}))
        pem = ca.export(ctx, made["authority"]["id"], "pem").decode()
    # The root has the constraints, and they bind all below it.
    return _add(db, Root(holder=ctx.node, certificate=pem, node_order=_node_order(order, "algorithm")))


def stage_external(db: Session, ctx: Context, caller: Caller, order: ExternalRootOrder) -> FleetRoot:
    _check_room(db, ctx)
    record(db, caller, "fleet_ca.external", **order.model_dump(exclude_none=True))
    return _add(db, Root(node_order=_node_order(order, "algorithm", "organisation", "exclude")))


def answer(db: Session, ctx: Context, caller: Caller, root_id: int, files: list[str]) -> FleetRoot:
    root = _to_change(db, ctx, root_id)
    if root.holder:
        raise Problem(409, "wrong_stage", f"{root.holder} signs the requests under this root by itself.")
    pool, answered = answers.read(files), []
    subordinates = list(db.scalars(select(Subordinate).filter_by(root_id=root.id).with_for_update()))
    # The issuers need be sent only once.
    pool += [it for one in subordinates if one.chain for it in x509.load_pem_x509_certificates(one.chain.encode())[1:]]
    for one in subordinates:
        if one.csr and one.stage is None and not one.is_revoked and (chain := answers.chain_for(one.csr, pool)):
            top = certificates.to_pem(chain[-1:]).decode()
            if len(chain) == 1 or root.certificate not in (None, top):
                hint = "To change a root that an answer has set, retire it and begin again."
                detail = f"The certificate of {one.node} is not under the same root. {hint}"
                raise Problem(422, "other_root", detail, "files")
            root.certificate, one.chain, one.trouble = top, certificates.to_pem(chain).decode(), ""
            answered.append(one.node)
    if not answered:
        raise Problem(422, "key_mismatch", "No certificate in the files is for a request that waits.", "files")
    record(db, caller, "fleet_ca.answer", records.title(root), nodes=answered)
    return views.describe(db, root)


def activate(db: Session, ctx: Context, caller: Caller, root_id: int, force: bool) -> FleetRoot:
    root = _to_change(db, ctx, root_id)
    cas = [one for one in views.describe(db, root).nodes if one.state not in ("revoking", "revoked")]
    late = [one.node for one in cas if one.state not in views.READY]
    if late and (not force or len(late) == len(cas)):
        raise Problem(409, "not_ready", f"These nodes have no CA under this root yet: {', '.join(late)}.")
    record(db, caller, "fleet_ca.activate", records.title(root), without=late)
    db.execute(update(Root).where(Root.state == "active", Root.id != root.id).values(state="previous"))
    root.rollout = rollouts.start(db, ctx, caller, "ca", records.title(root), {}).id
    root.state, root.activated_at = "active", db.scalar(select(func.now()))
    return views.describe(db, root)


def retire(db: Session, ctx: Context, caller: Caller, root_id: int) -> FleetRoot:
    root = _to_change(db, ctx, root_id)
    if root.state == "active":
        raise Problem(409, "wrong_stage", "This is the active root. Activate another first.")
    if signing := [one.node for one in views.describe(db, root).nodes if one.state in views.SIGNING]:
        raise Problem(409, "still_signing", f"These nodes still sign under this root: {', '.join(signing)}.")
    record(db, caller, "fleet_ca.retire", records.title(root))
    root.state = "retired"
    return views.describe(db, root)


def export(db: Session, root_id: int, form: FleetRootFormat) -> bytes:
    root = records.find(db, root_id)
    if form == "crl" and root.crl:
        return root.crl
    if form != "crl" and root.certificate:
        return records.certificate(root.certificate).public_bytes(Encoding.PEM if form == "pem" else Encoding.DER)
    raise Problem(404, "not_found", f"The fleet has no {'CRL' if form == 'crl' else 'certificate'} of this root.")


def request_of(db: Session, root_id: int, node: str) -> bytes:
    subordinate = records.subordinate_of(db, records.find(db, root_id), node)
    if not (subordinate and subordinate.csr):
        raise Problem(404, "not_found", "This node has made no request under this root.")
    return subordinate.csr.encode()


def _check_room(db: Session, ctx: Context) -> None:
    nodes.require_fleet(ctx)
    records.lock(db)
    if len(db.scalars(select(Root.id).where(Root.state != "retired")).all()) >= MOST_ROOTS:
        raise Problem(409, "too_many", f"The fleet has {MOST_ROOTS} roots already. Retire one.")


def _node_order(order: ExternalRootOrder, *fields: str) -> dict[str, Any]:
    store = {"store": {"kind": "pkcs11", "token": order.node_token}} if order.node_token else {}
    return order.model_dump(include=set(fields), exclude_none=True) | store


def _add(db: Session, root: Root) -> FleetRoot:
    db.add(root)
    db.flush()
    return views.describe(db, root)


def _to_change(db: Session, ctx: Context, root_id: int) -> Root:
    nodes.require_fleet(ctx)
    records.lock(db)
    root = records.find(db, root_id)
    if root.state == "retired":
        raise Problem(409, "wrong_stage", "This root was retired for good.")
    return root
