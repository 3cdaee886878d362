"""The fleet's roots, and each node's CA under them."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "fleet_roots",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("holder", sa.Text),
        sa.Column("certificate", sa.Text),
        sa.Column("crl", sa.LargeBinary),
        sa.Column("node_order", JSONB, nullable=False),
        sa.Column("trouble", sa.Text, nullable=False),
        sa.Column("rollout", sa.Integer),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
        sa.Column("activated_at", sa.DateTime(timezone=True)),
        sa.Column("closed_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "fleet_subordinates",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("root_id", sa.Integer, sa.ForeignKey("fleet_roots.id"), nullable=False),
        sa.Column("node", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("csr", sa.Text),
        sa.Column("chain", sa.Text),
        sa.Column("crl", sa.LargeBinary),
        sa.Column("stage", sa.Text),
        sa.Column("trouble", sa.Text, nullable=False),
        sa.Column("is_revoked", sa.Boolean, nullable=False),
    )
