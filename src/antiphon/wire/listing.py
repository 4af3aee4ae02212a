"""Pages of items, as `input_items` and the Conversations API return them."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from antiphon.wire import items
from antiphon.wire.errors import ApiError
from antiphon.wire.items import Item


class Page:
    """Reads `after`, `limit` and `order` from a query. Raises `ApiError`."""

    def __init__(self, query: Mapping[str, str]) -> None:
        limit, order = query.get("limit", "20"), query.get("order", "desc")
        if limit not in map(str, range(1, 101)):
            raise ApiError("'limit' must be between 1 and 100.", param="limit", code="invalid_value")
        if order not in ("asc", "desc"):
            raise ApiError("'order' must be 'asc' or 'desc'.", param="order", code="invalid_value")
        self.after = query.get("after")
        self.limit = int(limit)
        self.descending = order == "desc"

    def cut(self, log: Sequence[Item]) -> dict[str, Any]:
        """Raises `ApiError`."""
        log = log[::-1] if self.descending else log
        start = 0
        if self.after is not None:
            # Clients may reuse an id. Its last use is the one from which paging makes progress.
            start = max((at for at, item in enumerate(log, 1) if item.id == self.after), default=0)
            if not start:
                raise self.lost()
        return listing(log[start : start + self.limit], has_more=start + self.limit < len(log))

    def lost(self) -> ApiError:
        return ApiError("'after' names no item of this list.", param="after", code="not_found", status=404)


def listing(page: Sequence[Item], *, has_more: bool = False) -> dict[str, Any]:
    first, last = (page[0].id, page[-1].id) if page else ("", "")
    data = list(map(complete, page))
    return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": has_more}


def complete(item: Item) -> Item:
    """Fill in what is optional in a request but required in a listing."""
    if isinstance(item, items.Message):
        given = [items.InputText(item.content)] if isinstance(item.content, str) else item.content
        item = replace(item, content=[_part(part, item.role == "assistant") for part in given])
    elif isinstance(item, items.Reasoning):
        item = replace(item, summary=item.summary or [])
    return replace(item, status="completed") if getattr(item, "status", "") is None else item


def _part(part: items.Content, assistant: bool) -> items.Content:
    if isinstance(part, items.InputImage):
        return replace(part, detail=part.detail or "auto")
    if not assistant:
        return items.InputText(part.text)
    return part if isinstance(part, items.Refusal) else items.output_text(part.text)
