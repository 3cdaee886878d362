"""Long work that one node of a fleet does for all."""

import contextlib

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import SQLAlchemyError

from margay_mgmt.core.context import Context


class Lease:
    """An advisory lock of a session, so it passes on when its holder dies or is cut off. For one thread."""

    def __init__(self, ctx: Context, name: str) -> None:
        self._ctx = ctx
        self._key = func.hashtextextended(f"margay.lease {name}", 0)
        self._holder: Connection | None = None

    def hold(self) -> bool:
        """Whether this node has it now. Ask before each piece of work. A lone box always has it."""
        if not self._ctx.in_fleet:
            return True
        try:
            if self._holder:
                self._holder.execute(select(1))
                return True
            self._holder = self._ctx.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            if not self._holder.scalar(select(func.pg_try_advisory_lock(self._key))):
                self._holder.close()
                self._holder = None
        except SQLAlchemyError:
            self.release()
            raise
        return self._holder is not None

    def release(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            # Ended, because in the pool it would keep the lock.
            with contextlib.suppress(SQLAlchemyError):
                holder.invalidate()
                holder.close()
