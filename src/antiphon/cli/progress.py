"""Showing a team at work: a live tree on a terminal, plain lines elsewhere."""

import asyncio
import time
from collections import defaultdict

from rich.console import Console
from rich.live import Live
from rich.text import Text
from rich.tree import Tree

from antiphon.cli.terminal import one_line
from antiphon.engine import Run
from antiphon.team.agent import Agent
from antiphon.team.records import ROOT, MailKind
from antiphon.wire.events import Event, ItemEvent, ProgressEvent
from antiphon.wire.items import AgentMessage

_STYLES = {"working": "cyan", "waiting": "yellow", "queued": "dim", "done": "green"}
_ENDS = {MailKind.ANSWER: "done", MailKind.FAILURE: "failed", MailKind.INTERRUPTION: "stopped"}


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._console = Console(stderr=True)
        self._began = time.monotonic()
        self._latest: dict[str, str] = defaultdict(str)
        """The end of what each agent last wrote."""

    def note(self, event: Event) -> None:
        if isinstance(event, ProgressEvent) and event.delta:
            path = event.agent.agent_name if event.agent else ROOT
            self._latest[path] = (self._latest[path] + event.delta)[-200:]
        elif isinstance(event, ItemEvent) and isinstance(mail := event.item, AgentMessage) and mail.content:
            text = "".join(getattr(part, "text", "") for part in mail.content)
            self._latest.setdefault(mail.recipient, f"{text[:200]} ")
            if not self._console.is_terminal:
                line = f"[{time.monotonic() - self._began:5.1f}s] {mail.author} -> {mail.recipient}: "
                print(line + one_line(text, 160), file=self._console.file, flush=True)

    async def show(self) -> None:
        """Redraw until cancelled. Drawing happens on the event loop, between changes to the team."""
        if not self._console.is_terminal:
            return
        with Live(console=self._console, auto_refresh=False, vertical_overflow="ellipsis") as live:
            try:
                while True:
                    live.update(self._tree(), refresh=True)
                    await asyncio.sleep(0.1)
            finally:
                live.update(self._tree())

    def _tree(self) -> Tree:
        root = self._run.team.tree.root
        tree = Tree(self._label(root), guide_style="dim")
        branches = [(root, tree)]
        for agent, branch in branches:
            branches += [(child, branch.add(self._label(child))) for child in agent.children.values()]
        return tree

    def _label(self, agent: Agent) -> Text:
        state = self._state(agent)
        room = max(10, self._console.width - len(agent.path) - 20)
        words = one_line(self._latest.get(agent.path, ""), 200)[-room:] if agent.parent else ""
        if agent.parent is None:
            words = f"{time.monotonic() - self._began:.0f} s"
        name = agent.path.rpartition("/")[2]
        return Text.assemble(
            (name, "bold"), (f" {state} ", _STYLES.get(state, "red")), (words, "dim"), no_wrap=True
        )

    def _state(self, agent: Agent) -> str:
        team = self._run.team
        if not team.is_active(agent):
            return _ENDS[agent.outcome.kind] if agent.outcome else "done"
        if self._run.response.status != "in_progress":
            return "stopped"
        state = team.state_of(agent)
        return "working" if state in ("model", "tool") else state
