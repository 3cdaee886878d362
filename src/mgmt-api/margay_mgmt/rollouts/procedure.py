"""What a domain supplies to have something rolled out: `PROCEDURES`, in its `steps.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, update

from margay_mgmt.core import domains
from margay_mgmt.core.context import Context
from margay_mgmt.rollouts.models import Step

LONGEST_DETAIL = 2000


class DoesNotApply(Exception):
    """Skips this node. The text says why."""


@dataclass
class Turn:
    """This node's step, while it runs."""

    ctx: Context
    rollout: int
    target: str
    plan: dict[str, Any]
    progress: dict[str, Any]
    # A step that has begun is called until it ends. It may end early on this.
    is_cancelled: bool

    def save(self, detail: str, **progress: Any) -> None:
        """Commits at once."""
        self.progress |= progress
        with self.ctx.sessions.begin() as db:
            mine = update(Step).filter_by(rollout=self.rollout, node=self.ctx.node, state="running")
            db.execute(mine.values(detail=shortened(detail), progress=self.progress, updated_at=func.now()))


@dataclass(frozen=True)
class Procedure:
    """`run` returns what it did, returns None to be called again, or raises a Problem. It must be safe to repeat."""

    kind: str
    run: Callable[[Context, Turn], str | None]
    # Whether a node that was passed over takes its turn unasked when it is back.
    catches_up: bool = True
    # How long a node may be silent in the middle of its step.
    patience_seconds: float = 60
    # The keys of a failed turn's progress that tell its retry what to undo.
    kept_for_retry: tuple[str, ...] = ()


def procedures() -> dict[str, Procedure]:
    return {procedure.kind: procedure for module in domains.modules("steps") for procedure in module.PROCEDURES}


def shortened(detail: str) -> str:
    return detail[:LONGEST_DETAIL].replace("\0", "\ufffd").encode(errors="replace").decode()
