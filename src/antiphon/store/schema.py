"""The tables, as the latest migration leaves them."""

from sqlalchemy import Column, LargeBinary, MetaData, String, Table

REVISION = "0001"

metadata = MetaData()

responses = Table(
    "responses",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("previous_id", String),
    # JSON. A row holds only its own items: earlier ones are found through `previous_id`.
    Column("input", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
)
