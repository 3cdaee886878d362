"""Reading and replacing the settings in which one node differs from the fleet."""

from pydantic import ValidationError
from sqlalchemy.orm import Session

from margay_mgmt.access.roles import Caller
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import history, own_settings
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.generated import Config
from margay_mgmt.configuration.models import NodeConfiguration
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem, invalid
from margay_mgmt.decryption.models import NodeSwitch
from margay_mgmt.rollouts import service
from margay_mgmt.rollouts.schemas import NodeSettings


def describe(db: Session, ctx: Context, name: str) -> NodeSettings:
    row, switch = _find(db, ctx, name), db.get(NodeSwitch, name)
    revision = row.trial_revision or row.revision
    is_current = revision == history.head(db, ctx).revision.number and row.own == row.applied_own
    return NodeSettings(
        node=name,
        revision=revision,
        in_step=is_current and not row.has_drifted,
        decrypting=switch.decrypting if switch else None,
        own=row.own,
    )


def replace(db: Session, ctx: Context, caller: Caller, name: str, own: Tree) -> None:
    """Only the node can tell whether they work. It finds out in a turn of the newest rollout."""
    row = _find(db, ctx, name)
    for setting in own:
        if setting not in own_settings.NAMES:
            detail = f"A node may have its own {', '.join(own_settings.NAMES)}, and nothing else."
            raise Problem(422, "invalid", detail, field=f"own.{setting[:100]}")
    try:
        Config.model_validate(own_settings.as_document(own))
    except ValidationError as error:
        raise invalid([{**fault, "loc": ("own", *fault["loc"])} for fault in error.errors()]) from None
    row.own = own
    record(db, caller, "config.own_settings", name, own=own)


def _find(db: Session, ctx: Context, name: str) -> NodeConfiguration:
    service.require_fleet(ctx)
    row = db.get(NodeConfiguration, name)
    if row is None:
        raise Problem(404, "not_found", "No node of this name has reported its configuration.")
    return row
