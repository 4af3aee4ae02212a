"""The tables, as the latest migration leaves them. Every binary column holds JSON."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, String, Table

REVISION = "0001"

metadata = MetaData()

responses = Table(
    "responses",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    # A row holds only its own items. Earlier ones are in the previous response, or in the conversation.
    Column("previous_id", String, index=True),
    Column("conversation_id", String),
    Column("conversation_length", Integer, nullable=False),
    Column("input", LargeBinary, nullable=False),
    Column("injected", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("trace", LargeBinary, nullable=False),
    Index("responses_by_tenant", "tenant", "id"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("response_id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("sealed_request", String, nullable=False),
    Column("epoch", Integer, nullable=False),
    Column("cancelled", Boolean, nullable=False),
    Column("tokens", LargeBinary, nullable=False),
)
"""The background responses that have not ended."""

events = Table(
    "events",
    metadata,
    Column("response_id", String, primary_key=True),
    Column("last_number", Integer, primary_key=True, autoincrement=False),
    Column("lines", LargeBinary, nullable=False),
)
"""The events of background responses, a batch to a row and an event to a line."""

conversations = Table(
    "conversations",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("used_at", BigInteger, nullable=False),
    Column("metadata", LargeBinary, nullable=False),
    Column("length", Integer, nullable=False),  # Counts deleted items too, so positions are never reused.
)

conversation_items = Table(
    "conversation_items",
    metadata,
    Column("conversation_id", String, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("id", String, nullable=False),
    Column("item", LargeBinary, nullable=False),
    Index("conversation_items_by_id", "conversation_id", "id"),
)

passes = Table(
    "passes",
    metadata,
    Column("digest", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Column("sealed_session", String, nullable=False),
)
