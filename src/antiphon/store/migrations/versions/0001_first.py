"""The first format."""

from alembic import op
from sqlalchemy import Column, LargeBinary, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "responses",
        Column("id", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("previous_id", String),
        Column("input", LargeBinary, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
