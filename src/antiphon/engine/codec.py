"""Between the wire's items and the team's records, sealing on the way out and unsealing on the way in."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, assert_never, cast

import msgspec
from msgspec import Struct

from antiphon.engine.calls import failure_text
from antiphon.engine.toolbox import WEB_SEARCH, model_name, sole_argument
from antiphon.store.seal import PREFIX, Sealer, SealError
from antiphon.team import texts
from antiphon.team.records import (
    ROOT,
    Approval,
    Call,
    CallKind,
    Compacted,
    Input,
    Mail,
    MailKind,
    Part,
    Record,
    Result,
    Said,
    Thought,
)
from antiphon.wire import items
from antiphon.wire.errors import ApiError
from antiphon.wire.ids import new_call_id, place_of_call
from antiphon.wire.items import Item
from antiphon.wire.nesting import is_object

T = TypeVar("T")


class _Memory(Struct, array_like=True):
    """The sealed part of a reasoning item."""

    step: int
    text: str
    state: dict[str, Any]
    said: str | None = None
    """Text that is kept out of the client's sight."""


class Codec:
    def __init__(self, sealer: Sealer, tenant: str, *, reveal: bool = False) -> None:
        self._sealer = sealer
        self._tenant = tenant
        self._reveal = reveal

    # Records to items.

    def mail(self, mail: Mail) -> items.AgentMessage:
        item = items.AgentMessage(mail.author, mail.agent, [items.EncryptedContent(self.seal(mail, "mail"))])
        if self._reveal:
            item.content.append(items.InputText(mail.text))
        return item

    def action(self, call: Call) -> items.MultiAgentCall:
        """The sealed `message` holds all of the arguments, so that they come back byte for byte."""
        arguments = call.arguments
        fields = msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
        if "message" in fields and not (self._reveal and _sealed_message(arguments) is None):
            arguments = _dumps(fields | {"message": self.seal(arguments, "arguments")})
        return items.MultiAgentCall(call.id, cast(items.Action, call.name), arguments)

    def action_output(self, call: Call, text: str) -> items.MultiAgentCallOutput:
        if call.name == "list_agents":
            text = _with_tasks(text, self._seal_task)
        return items.MultiAgentCallOutput(call.id, cast(items.Action, call.name), [items.output_text(text)])

    def _seal_task(self, task: str) -> str:
        return task if self._reveal and not task.startswith(PREFIX) else self.seal(task, "task")

    def thought(self, thought: Thought, said: str | None = None) -> str:
        return self.seal(_Memory(thought.step, thought.text, thought.state, said), "reasoning")

    def compacted(self, record: Compacted | None) -> str:
        return self.seal([record] if record else [], "compaction")

    def seal(self, value: object, purpose: str) -> str:
        return self._sealer.seal(msgspec.json.encode(value), self._tenant, purpose)

    # Items to records.

    def records(self, item: Item) -> Iterator[Record]:
        """Raises `ApiError`, whose `param` is relative to the item."""
        agent = item.owner
        match item:
            case items.Message(role="assistant"):
                if not item.abandoned:
                    yield Said(agent, item.text, item.phase != "commentary")
            case items.Message():
                user = item.role == "user"
                yield Input(_parts(item.content, "content"), agent, developer=not user, opens_turn=user)
            case items.Reasoning():
                if item.encrypted_content:
                    memory = self.unseal(item.encrypted_content, "reasoning", _Memory, "encrypted_content")
                    yield Thought(agent, memory.step, memory.text, memory.state)
                    if memory.said is not None:
                        yield Said(agent, memory.said, False)
                elif item.content and item.status != "incomplete":
                    yield Thought(agent, 0, "".join(part.text for part in item.content))
            case items.FunctionCall():
                yield _call(
                    agent,
                    item.call_id,
                    CallKind.FUNCTION,
                    model_name(item.namespace, item.name),
                    item.arguments,
                )
            case items.CustomToolCall():
                name = model_name(item.namespace, item.name)
                yield _call(agent, item.call_id, CallKind.FUNCTION, name, sole_argument("input", item.input))
            case items.FunctionCallOutput():
                yield Result(item.call_id, _parts(item.output, "output"))
            case items.MultiAgentCall():
                arguments = item.arguments
                if sealed := _sealed_message(arguments):
                    arguments = self.unseal(sealed, "arguments", str, "arguments")
                yield _call(agent, item.call_id, CallKind.ACTION, item.action, arguments)
            case items.MultiAgentCallOutput():
                text = "".join(part.text for part in item.output)
                if item.action == "list_agents":
                    text = _with_tasks(text, self._unseal_task)
                yield Result(item.call_id, [text])
            case items.AgentMessage():
                yield self._mail(item)
            case (
                items.McpCall()
                | items.McpApprovalRequest()
                | items.McpApprovalResponse()
                | items.WebSearchCall()
            ):
                yield from _hosted(item)
            case items.Compaction():
                yield from self.unseal(
                    item.encrypted_content, "compaction", list[Compacted], "encrypted_content"
                )
            case items.McpListTools() | items.CompactionTrigger():
                pass
            case _:
                assert_never(item)

    def _mail(self, item: items.AgentMessage) -> Mail:
        plain = []
        for index, part in enumerate(item.content):
            if isinstance(part, items.EncryptedContent):
                mail = self.unseal(
                    part.encrypted_content, "mail", Mail, f"content[{index}].encrypted_content"
                )
                if (mail.author, mail.agent) != (item.author, item.recipient):
                    raise ApiError(
                        "The author or recipient is not the one that was sealed.", param="recipient"
                    )
                return mail
            plain.append(part.text)
        kind = MailKind.MESSAGE if item.recipient == ROOT else MailKind.TASK
        return Mail(kind, item.author, item.recipient, "\n".join(plain), wakes=kind is MailKind.TASK)

    def _unseal_task(self, task: str) -> str:
        return self.unseal(task, "task", str, "output") if task.startswith(PREFIX) else task

    def unseal(self, text: str, purpose: str, kind: type[T], param: str) -> T:
        """Raises `ApiError`."""
        try:
            return msgspec.json.decode(self._sealer.unseal(text, self._tenant, purpose), type=kind)
        except SealError:
            raise ApiError(
                "The encrypted content could not be verified: it was changed, or it comes from another "
                "server or tenant.",
                param=param,
                code="invalid_encrypted_content",
            ) from None


def _hosted(
    item: items.McpCall | items.McpApprovalRequest | items.McpApprovalResponse | items.WebSearchCall,
) -> Iterator[Record]:
    """One item holds both a hosted call and its result, unless the call came as an approval request."""
    agent, call_id = item.owner, item.id or new_call_id(0, 0)
    match item:
        case items.McpApprovalRequest():
            yield _call(
                agent, call_id, CallKind.UNAPPROVED, model_name(item.server_label, item.name), item.arguments
            )
        case items.McpApprovalResponse(approve=True):
            yield Approval(item.approval_request_id)
        case items.McpApprovalResponse():
            yield Result(item.approval_request_id, [f"{texts.DENIED} {item.reason or ''}".rstrip()])
        case items.McpCall():
            if not item.approval_request_id:
                yield _call(
                    agent, call_id, CallKind.HOSTED, model_name(item.server_label, item.name), item.arguments
                )
            text = failure_text(item.error or texts.OUTCOME_UNKNOWN) if item.output is None else item.output
            yield Result(item.approval_request_id or call_id, [text])
        case items.WebSearchCall():
            query = sole_argument("query", (item.action and item.action.query) or "")
            yield _call(agent, call_id, CallKind.HOSTED, WEB_SEARCH, query)
            yield Result(call_id, ["\n".join(result.snippet or "" for result in item.results or ())])


def _call(agent: str, call_id: str, kind: CallKind, name: str, arguments: str) -> Call:
    """Backends parse the arguments in a history, and refuse the whole request if they cannot."""
    if not is_object(arguments):
        arguments = _dumps({"unparsed_arguments": arguments} if arguments.strip() else {})
    return Call(agent, call_id, kind, name, arguments, *place_of_call(call_id))


def _parts(content: str | list[items.Content], param: str) -> list[Part]:
    if isinstance(content, str):
        return [content]
    for index, part in enumerate(content):
        if isinstance(part, items.InputImage) and not part.image_url:
            raise ApiError(
                "An image needs an 'image_url'. Uploaded files are not supported.",
                param=f"{param}[{index}].image_url",
                code="missing_required_parameter",
            )
    return [part if isinstance(part, items.InputImage) else part.text for part in content]


class _Addressed(Struct):
    message: str = ""


def _sealed_message(arguments: str) -> str | None:
    with suppress(msgspec.DecodeError, RecursionError):
        message = msgspec.json.decode(arguments, type=_Addressed).message
        return message if message.startswith(PREFIX) else None
    return None


def _with_tasks(listing: str, change: Callable[[str], str]) -> str:
    """Change each `last_task_message` in a result of `list_agents`. An error text stays as it is."""
    try:
        agents = msgspec.json.decode(listing, type=dict[str, list[dict[str, Any]]])["agents"]
    except (msgspec.DecodeError, KeyError, RecursionError):
        return listing
    for agent in agents:
        if isinstance(task := agent.get("last_task_message"), str):
            agent["last_task_message"] = change(task)
    return _dumps({"agents": agents})


def _dumps(value: object) -> str:
    return msgspec.json.encode(value).decode()
