"""Random teams, driven in memory so that thousands of interleavings take seconds."""

import asyncio
import json
import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from antiphon.backends.base import BackendError, BrokenStreamError, Finish, OverflowedContextError
from antiphon.config import Profile
from antiphon.engine import replay
from antiphon.team.records import Input, Mail, text_of
from antiphon.wire.request import parse_request
from antiphon.wire.response import Tokens
from tests.support.client import BETA, LOOKUP, user


class RandomModel:
    name = "random"
    profile = Profile()

    def __init__(self, seed, slots):
        self.random = random.Random(seed)
        self.slots = slots
        self.run = None
        self.overflows = seed % 5 == 0
        self.violations = []

    async def window(self):
        return None

    async def pause(self):
        for _ in range(self.random.choice((0, 0, 1, 3, 10))):
            await asyncio.sleep(0)

    def word(self):
        return f"<{self.random.getrandbits(64):x}>"

    def action(self):
        pick = self.random.choice
        target = pick(list(self.run.team.tree.agents))
        return pick(
            [
                *[
                    (
                        "spawn_agent",
                        {
                            "task_name": pick("abcd"),
                            "message": self.word(),
                            "fork_turns": pick(("all", "none", "1")),
                        },
                    )
                ]
                * 3,
                ("send_message", {"target": target, "message": self.word()}),
                ("followup_task", {"target": target, "message": self.word()}),
                ("interrupt_agent", {"target": target}),
                ("wait_agent", {"until": pick(("any", "all"))}),
                ("list_agents", {}),
                ("lookup", {}),
            ]
        )

    async def generate(self, prompt, sink):
        team = self.run.team
        working = {agent for agent in team.tree.agents.values() if agent.parent and (agent in team.stepping)}
        if len(team.slots.holders) > self.slots or not working <= team.slots.holders:
            self.violations.append("slots exceeded")
        chance = self.random.random
        if self.overflows and chance() < 0.2:
            raise OverflowedContextError("too long")
        for _ in range(self.random.choice((0, 1, 1, 2, 3, 4))):
            await self.pause()
            if chance() < 0.55:
                name, arguments = self.action()
                sink.call(name, json.dumps(arguments))
            elif chance() < 0.7:
                sink.text(self.word())
            else:
                sink.reasoning(self.word())
        await self.pause()
        if chance() < 0.08:
            raise (BrokenStreamError if chance() < 0.6 else BackendError)("boom", status=502)
        return Finish(Tokens(), "max_output_tokens" if chance() < 0.03 else None)


def snapshot(tree):
    return {
        path: (
            [replace(entry, tokens=0) for entry in agent.context],
            [replace(each, tokens=0) if isinstance(each, Input) else each for each in agent.inbox],
            agent.waits,
            agent.owed,
            agent.has_turn,
            agent.next_step,
            agent.outcome,
        )
        for path, agent in tree.agents.items()
    }


def check_mail(run, codec, log):
    """Each letter is in its recipient's own context or inbox exactly once, unless that agent was replaced."""
    letters = [record for item in log for record in codec.records(item) if isinstance(record, Mail)]
    assert len({letter.serial for letter in letters}) == len(letters)
    for agent in run.team.tree.agents.values():
        read = "".join(text_of(entry.parts) for entry in agent.context if isinstance(entry, Input))
        unread = [mail.text for mail in agent.inbox if isinstance(mail, Mail)]
        sent = Counter(
            letter.text for letter in letters if letter.agent == agent.path and letter.text.startswith("<")
        )
        for text, count in sent.items():
            assert read.count(text) + unread.count(text) == count


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
async def test_random_teams_keep_their_invariants(client, monkeypatch, first_seed):
    engine, codec = client.engine, client.engine.codec("local")
    for seed in range(first_seed, first_seed + 100):
        model = RandomModel(seed, slots=seed % 3 + 1)
        monkeypatch.setattr(engine.catalog, "resolve", lambda _, model=model: asyncio.sleep(0, model))
        settings = {"enabled": True, "max_concurrent_subagents": model.slots, "max_model_calls": 60}
        given = [user("Go.")]
        for _ in range(100):
            body = {"input": given, "multi_agent": settings, "tools": [LOOKUP], "store": False}
            run = model.run = await engine.prepare(parse_request(msgspec.json.encode(body), BETA))
            done = []
            async with asyncio.timeout(5):  # A deadlock would end here.
                await engine.respond(
                    run, lambda event, done=done: event.type.endswith("item.done") and done.append(event.item)
                )
            assert model.violations == [], seed
            tree = run.team.tree
            for output in (run.response.output, done):
                assert snapshot(replay.fold(codec, run.history.given, output)) == snapshot(tree), seed
            if not model.overflows:  # Compaction replaces mail that has been read.
                check_mail(run, codec, run.history.given + done)
            owed = [call.id for _, _, call in tree.pending.values() if call.name == "lookup"]
            if not owed and not run.error:
                assert tree.answered, seed
                assert not any(agent.has_turn for agent in tree.agents.values()), seed
                assert not run.team.slots.holders, seed
                break
            given = [
                *run.history.given,
                *done,
                *({"type": "function_call_output", "call_id": each, "output": "x"} for each in owed),
            ]
        else:
            pytest.fail(f"seed {seed} never finished")
