"""Faults that users of other multi-agent systems have met."""

import asyncio
import json

import openai
import pytest

from antiphon.backends.chat import ChatModel
from tests.support.backend import WAIT, WAIT_ALL, call, hang, refuse, spawn, until
from tests.support.client import answer, of_type, results, team, user


async def test_every_way_of_ending_frees_the_slot(client, backend):
    root = []
    for n in range(20):
        stop = [until(lambda n=n: backend.of(f"a{n}")), call("interrupt_agent", target=f"a{n}")]
        root.append([spawn(f"a{n}"), *(stop if n % 3 == 2 else []), WAIT])
    backend.script = {"root": [*root, call("list_agents"), "Done."]}
    backend.script |= {f"a{n}": [["ok", refuse(400), hang][n % 3]] for n in range(20)}
    response = await client.team(slots=1)
    assert all(backend.of(f"a{n}") for n in range(20))
    listed = json.loads(results(response, "list_agents")[0])["agents"]
    assert [agent["agent_name"] for agent in listed if agent["agent_status"] == "running"] == ["/root"]


async def test_waiting_makes_no_model_call(start, backend, skip_time):
    client = await start("idle_timeout = 9999")

    async def twenty_minutes(_):
        for _ in range(4):
            await skip_time(300)

    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": [[twenty_minutes, "A."]]}
    await client.team()
    assert len(backend.of("root")) == 2


async def test_a_short_timeout_is_raised_to_the_floor(client, backend, skip_time):
    async def watch(_):
        await skip_time(50)
        assert len(backend.of("root")) == 1
        await skip_time(11)
        await until(lambda: len(backend.of("root")) == 2)()

    backend.script = {
        "root": [[spawn("a"), call("wait_agent", timeout_ms=30000)], WAIT, "Done."],
        "a": [[watch, "A."]],
    }
    assert json.loads(results(await client.team(), "wait_agent")[0])["timed_out"] is True


async def test_mail_from_before_the_wait_ends_it_and_is_read_once(client, backend):
    child_done = until(lambda: backend.of("a") and backend.open == 1)
    backend.script = {"root": [[spawn("a"), child_done, WAIT], "Done."], "a": ["Apples."]}
    await client.team()
    assert backend.turns[-1].text.count("Apples.") == 1


async def test_agents_that_wait_on_each_other_are_told(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": [WAIT, "Gave up."]}
    assert answer(await client.team()) == "Done."
    assert "no mail can arrive" in backend.of("a")[1].last


@pytest.mark.parametrize(
    ("move", "notice", "status"),
    [
        (refuse(400), "/root/a failed", "errored"),
        ("", "Answer from /root/a:\n(empty)", "completed"),
        (hang, "/root/a was stopped", "interrupted"),
    ],
)
async def test_each_turn_has_one_outcome(client, backend, move, notice, status):
    stop = [until(lambda: backend.of("a")), call("interrupt_agent", target="/root/a")]
    backend.script = {
        "root": [[spawn("a"), spawn("b"), WAIT_ALL], [WAIT_ALL], call("list_agents"), "Done."],
        "a": [move],
        "b": [stop, "B."] if move is hang else ["B."],
    }
    response = await client.team()
    assert len([mail for mail in of_type(response, "agent_message") if mail.author == "/root/a"]) == 1
    assert backend.turns[-1].text.count(notice) == 1
    assert status in json.loads(results(response, "list_agents")[0])["agents"][1]["agent_status"]


@pytest.mark.parametrize("parent_waits", [True, False])
async def test_a_grandchild_answers_its_own_parent(client, backend, parent_waits):
    backend.script = {
        "root": [[spawn("a"), WAIT], "Done."],
        "a": [[spawn("b"), WAIT], "Got it."] if parent_waits else [spawn("b"), "Bye.", "Got it."],
        "b": [[until(lambda: parent_waits or backend.of("a")[1:]), "42"]],
    }
    response = await client.team()
    assert [mail.recipient for mail in of_type(response, "agent_message") if mail.author == "/root/a/b"] == [
        "/root/a"
    ]
    assert backend.of("a")[-1].last.endswith("42")
    assert "42" not in backend.of("root")[-1].text


@pytest.mark.logs_errors
@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
async def test_one_failure_spares_its_siblings(client, backend, monkeypatch, error):
    generate = ChatModel.generate

    async def faulty(self, prompt, sink):
        if "You are agent /root/b" in str(prompt.entries[-1]):
            raise error
        return await generate(self, prompt, sink)

    monkeypatch.setattr(ChatModel, "generate", faulty)
    backend.script = lambda turn: (
        [spawn("a"), spawn("b"), spawn("c"), WAIT_ALL] if len(backend.turns) == 1 else "Done."
    )
    assert answer(await client.team()) == "Done."
    text = backend.turns[-1].text
    assert (text.count("Answer from"), text.count("/root/b failed")) == (2, 1)


async def test_the_budget_stops_runaway_recursion(client, backend):
    def script(turn):
        if turn.body.get("tool_choice") == "none":
            return "Cut short."
        return "Finished." if turn.messages[-1]["role"] == "tool" else spawn(f"n{len(backend.turns)}")

    backend.script = script
    response = await client.stream(**team(max_model_calls=30))
    assert (response.status, response.budget_exhausted, answer(response)) == ("completed", True, "Cut short.")
    assert len(backend.turns) == 31
    assert response.usage.output_tokens == 31 * 5


async def test_nothing_runs_after_the_terminal_event(client, backend):
    slow = [until(lambda: backend.of("root")[1:]), "A."]
    backend.script = {"root": [spawn("a"), "Bye.", "Really bye."], "a": [slow]}
    assert answer(await client.team()) == "Really bye."
    assert all(turn.ended for turn in backend.turns)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_disconnect_cancels_every_backend_call(client, backend, stream):
    backend.script = {"root": [[spawn("a"), spawn("b"), spawn("c"), hang]], "a": [hang], "b": [hang]}
    asking = asyncio.create_task((client.stream if stream else client.create)(**team(2)))
    await until(lambda: backend.open == 3)()
    asking.cancel()
    await until(lambda: backend.open == 0)()
    await asyncio.sleep(0.05)
    assert len(backend.turns) == 3


async def test_a_forked_child_is_told_who_it_is_last(client, backend):
    backend.script = {"root": [[spawn("a", "say PONG", fork_turns="all"), WAIT], "Done."], "a": ["PONG"]}
    await client.team("Use three agents.")
    (child,) = backend.of("a")
    assert child.roles[-1] == "user"
    assert child.last.startswith("You are agent /root/a.")
    assert child.last.endswith("say PONG")
    assert not any("tool_calls" in message for message in child.messages)


async def test_a_clients_agent_message_is_read_or_refused(client, backend):
    backend.script = {"root": ["PONG"]}
    mail = {"type": "agent_message", "author": "/root/x", "recipient": "/root"}
    plain = mail | {"content": [{"type": "input_text", "text": "say PONG"}]}
    await client.team([user("Go."), plain])
    assert backend.turns[0].last.endswith("say PONG")
    for item, param in (
        (
            mail | {"content": [{"type": "encrypted_content", "encrypted_content": "say PONG"}]},
            "content[0].encrypted_content",
        ),
        (plain | {"recipient": "/root/ghost"}, "recipient"),
    ):
        with pytest.raises(openai.BadRequestError) as caught:
            await client.team([user("Go."), item])
        assert caught.value.param == f"input[1].{param}"
