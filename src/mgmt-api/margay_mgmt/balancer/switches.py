"""Taking a backend or a virtual server out of service and back: committed at once, whatever else waits in the draft."""

from copy import deepcopy

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.balancer import tables
from margay_mgmt.balancer.schemas import BackendSwitch, Switched, VirtualServerSwitch
from margay_mgmt.configuration import commits, history, named
from margay_mgmt.configuration.documents import NAMED, Tree
from margay_mgmt.configuration.history import Head
from margay_mgmt.configuration.schemas import CommitRequest
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem

_VERBS = {"active": "Enable", "drain": "Drain", "disabled": "Disable"}


def backend(db: Session, ctx: Context, caller: Caller, name: str, address: str, asked: BackendSwitch) -> Switched:
    head = history.lock(db, ctx)
    document = deepcopy(head.running.document)
    pool = _in_force(document, "pools", name)
    table = tables.backend(pool, address)
    _set(table, "state", asked.state, default="active")
    action = f"{_VERBS[asked.state]} the backend {table['address']} of the pool {name}"
    done = _commit(db, ctx, caller, head, document, action, asked.comment)
    if not any(it.get("state", "active") == "active" for it in pool["backends"]):
        done.warnings.append(f"the pool {name} has no active backend, so new connections to it fail")
    return done


def server(db: Session, ctx: Context, caller: Caller, name: str, asked: VirtualServerSwitch) -> Switched:
    head = history.lock(db, ctx)
    document = deepcopy(head.running.document)
    _set(_in_force(document, "virtual_servers", name), "enabled", asked.enabled, default=True)
    action = f"{'Enable' if asked.enabled else 'Disable'} the virtual server {name}"
    return _commit(db, ctx, caller, head, document, action, asked.comment)


def _in_force(document: Tree, section: str, name: str) -> Tree:
    if table := named.by_name(document, section).get(name):
        return table
    raise Problem(404, "not_found", f"No {NAMED[section]} of this name is in force.")


def _set(table: Tree, key: str, value: object, default: object) -> None:
    if table.get(key, default) != value:
        table[key] = value
        if value == default:
            del table[key]


def _commit(db: Session, ctx: Context, caller: Caller, head: Head, document: Tree, action: str, note: str) -> Switched:
    if document == head.running.document:
        return Switched(changed=False, revision=head.revision.number, warnings=[])
    request = CommitRequest.model_construct(comment=f"{action}: {note}" if note else action)
    done = commits.apply(db, ctx, caller, head, "commit", document, request)
    return Switched(changed=True, revision=done.revision.number, warnings=done.warnings)
