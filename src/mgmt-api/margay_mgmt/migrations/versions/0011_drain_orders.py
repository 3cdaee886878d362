"""Orders to drain or rejoin, which wait for their node."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "fleet_drain_orders",
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("verb", sa.Text, nullable=False),
    )
