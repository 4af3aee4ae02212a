"""The first format."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, String

revision = "0001"
down_revision = None


def _key(name: str, kind: Any = String) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def upgrade() -> None:
    op.create_table(
        "responses",
        _key("id"),
        *_required(tenant=String),
        Column("previous_id", String),
        Column("conversation_id", String),
        *_required(
            conversation_length=Integer,
            input=LargeBinary,
            injected=LargeBinary,
            body=LargeBinary,
            trace=LargeBinary,
        ),
    )
    op.create_index("ix_responses_previous_id", "responses", ["previous_id"])
    op.create_index("responses_by_tenant", "responses", ["tenant", "id"])
    op.create_table(
        "jobs",
        _key("response_id"),
        *_required(
            tenant=String, sealed_request=String, epoch=Integer, cancelled=Boolean, tokens=LargeBinary
        ),
    )
    op.create_table(
        "events", _key("response_id"), _key("last_number", Integer), *_required(lines=LargeBinary)
    )
    op.create_table(
        "conversations",
        _key("id"),
        *_required(
            tenant=String, created_at=BigInteger, used_at=BigInteger, metadata=LargeBinary, length=Integer
        ),
    )
    op.create_table(
        "conversation_items",
        _key("conversation_id"),
        _key("position", Integer),
        *_required(id=String, item=LargeBinary),
    )
    op.create_index("conversation_items_by_id", "conversation_items", ["conversation_id", "id"])
    op.create_table(
        "passes", _key("digest"), *_required(tenant=String, expires_at=BigInteger, sealed_session=String)
    )
    op.create_index("ix_passes_expires_at", "passes", ["expires_at"])
