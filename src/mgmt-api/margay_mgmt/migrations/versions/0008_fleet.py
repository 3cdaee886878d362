"""The nodes of a fleet, their tokens, and the place in each one's spool."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0008"
down_revision = "0007"

Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "fleet_nodes",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("joined_at", Time, nullable=False, server_default=sa.func.now()),
        sa.Column("last_seen", Time, nullable=False, server_default=sa.func.now()),
        sa.Column("revoked_at", Time),
        sa.Column("status", JSONB, nullable=False),
    )
    op.create_table(
        "fleet_tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("expires_at", Time, nullable=False),
        sa.Column("role", sa.Text),
    )
    op.create_table(
        "fleet_spools",
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("spool_id", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
    )
