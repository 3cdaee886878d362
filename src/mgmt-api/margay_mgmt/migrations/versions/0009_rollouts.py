"""Rollouts, what each node of a fleet has taken, and the files that travel between nodes."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    time = sa.DateTime(timezone=True)
    op.add_column("config_revisions", sa.Column("deadline", time))
    op.add_column("config_revisions", sa.Column("revert_asked", sa.Boolean))
    op.add_column("config_revisions", sa.Column("unvetted", sa.Boolean))
    op.create_table(
        "node_configurations",
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("own", JSONB, nullable=False),
        sa.Column("applied_own", JSONB, nullable=False),
        sa.Column("revision", sa.BigInteger),
        sa.Column("digest", sa.Text),
        sa.Column("has_drifted", sa.Boolean, nullable=False),
        sa.Column("trial_revision", sa.BigInteger),
        sa.Column("trial_serial", sa.BigInteger),
    )
    op.create_table(
        "node_switches",
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Column("decrypting", sa.Boolean, nullable=False),
        sa.Column("stopped_by_fleet", sa.Boolean, nullable=False),
    )
    op.create_table(
        "shared_files",
        sa.Column("reference", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("uploaded_by", sa.Text),
        sa.Column("uploaded_at", time, nullable=False),
        sa.Column("dropped_at", time),
    )
    op.create_table(
        "shared_file_pieces",
        sa.Column("reference", sa.Text, sa.ForeignKey("shared_files.reference"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("sealed", sa.Boolean, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "rollouts",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("plan", JSONB, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("author", sa.Text),
        sa.Column("started_at", time, nullable=False),
        sa.Column("ended_at", time),
    )
    op.create_table(
        "rollout_steps",
        sa.Column("rollout", sa.BigInteger, sa.ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("progress", JSONB, nullable=False),
        sa.Column("updated_at", time, nullable=False),
    )
    op.create_table(
        "rollout_bundle_pieces",
        sa.Column("rollout", sa.BigInteger, sa.ForeignKey("rollouts.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
