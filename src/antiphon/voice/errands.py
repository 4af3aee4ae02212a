"""The calls that a front model makes: to the client, to MCP servers and to agents."""

import asyncio
from collections.abc import Callable

import msgspec

from antiphon.engine import Run
from antiphon.engine.calls import failure_text
from antiphon.team.records import CallKind
from antiphon.team.texts import DENIED
from antiphon.tools import ToolError
from antiphon.voice import front, texts
from antiphon.voice.conversation import Entry
from antiphon.voice.dialect import Fields
from antiphon.voice.items import Item, new_id
from antiphon.voice.line import Line
from antiphon.voice.reply import Reply
from antiphon.voice.script import Script, ToolCall
from antiphon.voice.settings import AgentTool
from antiphon.voice.toolkit import Toolkit
from antiphon.wire.errors import ApiError
from antiphon.wire.items import Message
from antiphon.wire.request import Request

_MOST_AT_ONCE = 16


class Errand:
    """A call to an agent, from its start until its result has been told."""

    def __init__(self, entry: Entry, tool: AgentTool, script: Script) -> None:
        self.entry = entry
        self.tool = tool
        self.script = script
        self.result: str | None = None
        self.told = False

    @property
    def is_direct(self) -> bool:
        """Whether the agent's own words are to be spoken, and there are some."""
        return self.tool.return_agent_response_directly and bool(self.script.cues) and not self.script.error

    def tell(self) -> None:
        """The front model learns a result only as it is told, or it might say it a second time."""
        self.told, self.entry.result = True, self.result


class Errands:
    """`changed` is called when an agent has something to say, or a call has ended."""

    def __init__(self, line: Line, changed: Callable[[], None]) -> None:
        self.untold: list[Errand] = []
        self.running = 0
        self.calling = 0
        """How many of the running calls are to MCP servers."""
        self._line = line
        self._changed = changed
        self._threads: dict[str, str] = {}
        """Each agent's latest response."""
        self._unapproved: dict[str, tuple[Reply, Entry, Toolkit]] = {}

    def start(self, reply: Reply, call: ToolCall, toolkit: Toolkit) -> None:
        offer = toolkit.offer(call.name)
        item = Item(
            type="function_call", id=new_id("item"), name=offer.name, arguments="", server_label=offer.group
        )
        entry = Entry(item, tool=call.name, thoughts=call.thoughts)
        if agent := toolkit.agents.get(call.name):
            item.type, item.name, item.call_id = "foundry_agent_call", agent.agent_name, call.call_id
            self._ask_agent(reply, entry, agent, self._announce(reply, entry, call.arguments))
        elif offer.kind is CallKind.HOSTED:
            item.type = "mcp_call"
            self._call_server(reply, entry, toolkit, self._announce(reply, entry, call.arguments), entry)
        elif offer.kind is CallKind.UNAPPROVED:
            item.type, item.arguments = "mcp_approval_request", call.arguments
            self._unapproved[item.id] = reply, entry, toolkit
            reply.add(entry)
            reply.close(entry)
        else:
            item.call_id, item.status = call.call_id, "in_progress"
            self._announce(reply, entry, call.arguments, call_id=call.call_id, name=item.name)
            item.status = "completed"
            reply.close(entry)

    def _announce(self, reply: Reply, entry: Entry, arguments: str, **more: object) -> Fields:
        place = reply.add(entry)
        entry.item.arguments = arguments
        self._line.emit(f"response.{entry.item.type}_arguments.delta", **place, **more, delta=arguments)
        self._line.emit(f"response.{entry.item.type}_arguments.done", **place, **more, arguments=arguments)
        return {"item_id": place["item_id"], "output_index": place["output_index"]}

    # MCP servers.

    def check_verdict(self, verdict: Item) -> None:
        """Raises `ApiError`."""
        if verdict.approval_request_id not in self._unapproved:
            raise ApiError("No open approval request has this id.", param="item.approval_request_id")

    def settle(self, verdict: Item) -> None:
        reply, request, toolkit = self._unapproved.pop(verdict.approval_request_id or "")
        if not verdict.approve:
            request.result = f"{DENIED} {verdict.reason or ''}".rstrip()
            return
        made = msgspec.structs.replace(
            request.item, type="mcp_call", id=new_id("item"), approval_request_id=request.item.id
        )
        entry = Entry(made)
        self._call_server(
            reply, entry, toolkit, self._announce(reply, entry, made.arguments or "{}"), request
        )

    def _call_server(self, reply: Reply, entry: Entry, toolkit: Toolkit, place: Fields, asker: Entry) -> None:
        line, item = self._line, entry.item

        async def work() -> None:
            try:
                server = toolkit.servers[item.server_label or ""]
                item.output = asker.result = await server.call(
                    item.name or "", msgspec.json.decode(item.arguments or "")
                )
            except ToolError as error:
                asker.result = failure_text(error.error)
                item.error = {"type": "tool_execution_error", "message": asker.result}
            line.emit(f"response.mcp_call.{'failed' if item.error else 'completed'}", **place)
            reply.close(entry)
            self.running -= 1
            self.calling -= 1
            self._changed()

        self.running += 1
        self.calling += 1
        line.emit("response.mcp_call.in_progress", **place)
        line.spawn(work())

    # Agents.

    def _ask_agent(self, reply: Reply, entry: Entry, tool: AgentTool, place: Fields) -> None:
        line = self._line
        errand = Errand(
            entry, tool, Script(line.mouth(reply.options) if tool.return_agent_response_directly else None)
        )

        async def first_words() -> None:
            await anext(errand.script.read(), None)
            self._changed()

        async def work() -> None:
            line.emit("response.foundry_agent_call.in_progress", **place)
            await self._consult(errand, place)
            self._conclude(errand, place)
            reply.close(entry)
            self.running -= 1
            self._changed()

        self.running += 1
        self.untold.append(errand)
        line.spawn(work())
        line.spawn(first_words())

    async def _consult(self, errand: Errand, place: Fields) -> None:
        line, tool, item = self._line, errand.tool, errand.entry.item
        if self.running > _MOST_AT_ONCE:
            errand.script.end(ApiError(f"A session can have {_MOST_AT_ONCE} calls under way.", status=429))
            return

        def started(run: Run) -> None:
            item.agent_response_id = run.response.id
            line.emit("response.foundry_agent_call.in_progress", **place, agent_response_id=run.response.id)

        question = msgspec.json.decode(item.arguments or "").get("input")
        given = Message("user", question if isinstance(question, str) else item.arguments or "")
        thread = self._threads.get(tool.agent_name) if tool.agent_context_type == "agent_context" else None
        request = Request(model=tool.agent_name, previous_response_id=thread, truncation="auto")
        seconds = line.speech.settings.agent_timeout
        try:
            async with asyncio.timeout(seconds):
                await front.write(line, errand.script, request, [given], started)
        except TimeoutError:
            errand.script.end(
                ApiError(f"The agent took more than {seconds:g} s.", code="timeout", status=504)
            )

    def _conclude(self, errand: Errand, place: Fields) -> None:
        item, response, error = errand.entry.item, errand.script.response, errand.script.error
        if response and not error:
            errand.result = item.output = response.answer
            self._threads[errand.tool.agent_name] = response.id
        elif error:
            item.error, errand.result = error.body(), texts.AGENT_FAILED.format(reason=error.message)
            if error.code == "previous_response_not_found":
                del self._threads[errand.tool.agent_name]
            if errand.told:  # It broke off in the middle of its answer, which the front model must explain.
                errand.told = False
                self.untold.append(errand)
        if errand.told:
            errand.tell()
        outcome = "failed" if error else "completed"
        self._line.emit(
            f"response.foundry_agent_call.{outcome}", **place, agent_response_id=item.agent_response_id
        )

    def take_ready(self) -> list[Errand]:
        """One agent whose own words can be spoken, or all the results for the front model to tell."""
        direct = [errand for errand in self.untold if errand.is_direct]
        ready = direct[:1] or [errand for errand in self.untold if errand.result is not None]
        for errand in ready:
            self.untold.remove(errand)
            errand.tell()
        return ready

    def put_back(self, errands: list[Errand]) -> None:
        """The caller heard nothing of these."""
        for errand in errands:
            errand.told, errand.entry.result = False, None
        self.untold[:0] = [errand for errand in errands if errand not in self.untold]
