"""The draft's outputs and loops, and how each stands in the daemon."""

from typing import Any

from sqlalchemy.orm import Session

from margay_mgmt.access.guard import Caller
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.configuration import named
from margay_mgmt.configuration.documents import NAMED, Tree
from margay_mgmt.configuration.drafts import Draft
from margay_mgmt.configuration.policy_endpoints import Editor
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.outputs import tables
from margay_mgmt.outputs.schemas import OutputStatus, TestFlow
from margay_mgmt.outputs.tables import Section
from margay_mgmt.wiring import roles

# A loop may hold a flow for a minute before that counts as a drop.
TEST_SECONDS = 90


def statuses(ctx: Context, timeout: float = 10) -> list[OutputStatus]:
    return [OutputStatus.model_validate(status) for status in ctx.daemon.ask("outputs", timeout=timeout)["outputs"]]


def described(ctx: Context, draft: Draft, section: Section) -> dict[str, dict[str, Any]]:
    """By name, in the draft's order, and then those that the draft removes."""
    live = {status.name: status for status in statuses(ctx)}
    return {
        name: {
            "name": name,
            "state": state,
            "used_by": tables.naming(draft.document, tables.names_of(table)),
            "in_force": None if state == "added" else live.get(name),
            NAMED[section]: table,
        }
        for name, state, table in named.compared(draft.base, draft.document, section)
    }


def one(ctx: Context, draft: Draft, section: Section, name: str) -> dict[str, Any]:
    fields = described(ctx, draft, section).get(name)
    if fields is None:
        raise named.missing(section)
    return fields


def put(editor: Editor, section: Section, name: str, table: Tree, position: int | None = None) -> dict[str, Any]:
    table = named.called(name, table)

    def change(document: Tree) -> None:
        former = named.by_name(document, section).get(name, {})
        wanted = {
            field: port for field, port in roles.ports_of(table).items() if port not in roles.ports_of(former).values()
        }
        roles.require_fit(editor.ctx, document, "mirror" if section == "outputs" else "loop", wanted)
        named.put(document, section, table, position)

    draft, _ = editor.edit(f"{NAMED[section]}.put", change)
    return one(editor.ctx, draft, section, name)


def send_test(db: Session, ctx: Context, caller: Caller, section: Section, name: str) -> TestFlow:
    if not any(status.name == name and (status.kind == "loop") == (section == "loops") for status in statuses(ctx)):
        raise Problem(404, "not_found", f"No {NAMED[section]} of this name is in force. Commit the draft first.")
    with attempt(db, caller, f"{NAMED[section]}.test", name):
        return TestFlow.model_validate(ctx.daemon.ask("test_output", timeout=TEST_SECONDS, name=name))
