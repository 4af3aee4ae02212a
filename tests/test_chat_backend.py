"""The ways in which real Chat Completions servers differ, fail and push back."""

import asyncio
import itertools
import json
import socket

import openai
import pytest

from antiphon.backends.arguments import Arguments
from antiphon.backends.chat.think import ThinkTags
from antiphon.backends.gate import Gate
from tests.support.backend import WAIT, WAIT_ALL, call, cut, finish, hang, refuse, spawn, until
from tests.support.client import LOOKUP, answer, of_type, outputs, user


def piece(arguments=None, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        pytest.param(
            [piece("{}", "lookup", index=0, id="a"), piece("{}", "lookup", index=0, id="b")],
            ["{}", "{}"],
            id="index always 0",
        ),
        pytest.param(
            [piece('{"x":', "lookup", id=""), piece("1}"), piece("{}", "lookup", id="")],
            ['{"x":1}', "{}"],
            id="no index or id",
        ),
        pytest.param(
            [piece("{}", "lookup", index=0, id="a"), finish("stop")], ["{}"], id="stop after a call"
        ),
        pytest.param([piece("", "lookup", index=0, id="a")], ["{}"], id="empty arguments"),
        pytest.param(
            [piece(None, "lookup", index=0, id="a"), piece('{"x":1}', index=0)],
            ['{"x":1}'],
            id="null arguments",
        ),
        pytest.param(
            [
                piece('{"x":', "lookup", index=0, id="a"),
                piece('{"y":2}', "lookup", index=1, id="b"),
                piece("1}", index=0),
            ],
            ['{"x":1}', '{"y":2}'],
            id="interleaved",
        ),
        pytest.param(
            [piece('{"x":', "lookup", index=0, id="a"), piece("1}", "lookup", index=0, id="a")],
            ['{"x":1}'],
            id="name repeated",
        ),
        pytest.param([piece({"x": 1}, "lookup", index=0, id="a")], ['{"x":1}'], id="arguments as an object"),
    ],
)
async def test_calls_are_assembled(client, backend, moves, expected):
    backend.script = {"root": [moves]}
    calls = (await client.stream(tools=[LOOKUP])).output
    assert [item.arguments for item in calls] == expected
    assert len({item.call_id for item in calls}) == len(calls)


def test_arguments_close_at_the_same_place_however_they_are_cut():
    text = json.dumps({"a": 'x"}\\', "b": {"c": "{"}})
    for first, second in itertools.combinations(range(len(text) + 1), 2):
        arguments = Arguments()
        rest = "".join(map(arguments.feed, (text[:first], text[first:second], text[second:] + " junk")))
        assert (arguments.value(), rest) == (text, " junk")


async def test_a_call_cut_off_by_the_limit_is_neither_run_nor_replayed(client, backend):
    broken = piece('{"message":"Rev', "lookup", index=0, id="a")
    backend.script = {"root": [[broken, finish("tool_calls", completion_tokens=16)], "Fine."]}
    response = await client.stream(tools=[LOOKUP], max_output_tokens=16)
    assert (response.status, of_type(response, "function_call")) == ("incomplete", [])
    await client.create("More.", previous_response_id=response.id)
    assert "Rev" not in json.dumps(backend.turns[1].messages)


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize("stored", [True, False])
async def test_thought_signatures_return_on_their_call(client, backend, alone, stored):
    signature = {"google": {"thought_signature": "S"}}
    signed = [piece("{}", "lookup", index=1, id="b", extra_content=None if alone else signature)]
    signed += [piece(index=1, extra_content=signature)] if alone else []
    backend.script = {"root": [[call("lookup"), *signed], [spawn("a"), WAIT], "Done."], "a": ["A."]}
    first = await client.team(tools=[LOOKUP])
    if stored:
        await client.team(outputs(first), tools=[LOOKUP], previous_response_id=first.id)
    else:
        await client.team([user("Go."), *first.output, *outputs(first)], tools=[LOOKUP])
    for turn in (backend.of("root")[1], backend.of("a")[0]):
        assert [each.get("extra_content") for each in turn.messages[2]["tool_calls"]] == [None, signature]


@pytest.mark.parametrize(
    ("arrives", "setting", "returns"),
    [
        ("reasoning", "echo", "reasoning"),
        ("reasoning_content", "echo", "reasoning_content"),
        ("reasoning", "reasoning_content", "reasoning_content"),
        ("reasoning", "none", None),
    ],
)
async def test_reasoning_is_replayed_in_the_profiles_field(start, backend, arrives, setting, returns):
    client = await start(f'profile = "p"\n[profiles.p]\nreasoning_field = "{setting}"')
    backend.script = {"root": [[{arrives: "r"}, call("lookup")], "Done."]}
    first = await client.stream(tools=[LOOKUP])
    assert [item.content[0].text for item in of_type(first, "reasoning")] == ["r"]
    await client.create([user("Go."), *first.output, *outputs(first)], tools=[LOOKUP])
    replayed = {key: value for key, value in backend.turns[1].messages[1].items() if value == "r"}
    assert replayed == ({returns: "r"} if returns else {})


@pytest.mark.parametrize(
    ("stream", "opened", "reasoning", "text"),
    [
        ("<think>r</think>a", False, "r", "a"),
        ("r</think>a", True, "r", "a"),
        ("\n<think>1<2</think></think>", True, "1<2", "</think>"),
        ("use <think> here", False, "", "use <think> here"),
        ("less than <", False, "", "less than <"),
        ("<", False, "", "<"),
    ],
)
def test_think_tags_split_the_same_way_for_every_chunking(stream, opened, reasoning, text):
    for cuts in itertools.combinations_with_replacement(range(len(stream) + 1), 3):
        said, thought = [], []
        tags = ThinkTags(said.append, thought.append, opened=opened)
        for begin, end in itertools.pairwise((0, *cuts, len(stream))):
            tags.feed(stream[begin:end])
        tags.release()
        assert ("".join(thought), "".join(said)) == (reasoning, text)


async def test_think_tags_become_a_reasoning_item(client, backend):
    backend.script = {"root": [[{"content": text} for text in ("<th", "ink>r</thi", "nk>\n\na")]]}
    assert [item.content[0].text for item in (await client.stream()).output] == ["r", "a"]


async def test_there_is_one_system_message_and_no_instruction_is_lost(client, backend):
    backend.script = {"root": ["Fine."]}
    early, late = ({"role": "developer", "content": text} for text in ("Early rule.", "Late rule."))
    await client.team([early, user("one"), late, user("two")], instructions="First rule.")
    (turn,) = backend.turns
    assert turn.messages[0]["content"].endswith("First rule.\n\nEarly rule.")
    assert [message["content"] for message in turn.messages[1::2]] == ["one", "Late rule.", "two"]


async def test_calls_come_together_then_results_then_mail(client, backend):
    backend.script = {"root": [[call("lookup", key="a"), call("lookup", key="b")], "Done."]}
    first = await client.team(tools=[LOOKUP])
    a, b = outputs(first)
    mail = [
        {
            "type": "agent_message",
            "author": "/x",
            "recipient": "/root",
            "content": [{"type": "input_text", "text": text}],
        }
        for text in ("mail 1", "mail 2")
    ]
    await client.team([user("Go."), *first.output, b, *mail, a], tools=[LOOKUP])
    turn = backend.turns[1]
    assert turn.roles == ["system", "user", "assistant", "tool", "tool", "assistant", "user"]
    assert turn.results == [a["output"], b["output"]]
    assert turn.last.index("mail 1") < turn.last.index("mail 2")


async def test_usage_after_the_finish_reason_is_read(client, backend):
    backend.script = {"root": [["Hi", finish("stop", prompt_tokens=7, completion_tokens=3)]]}
    usage = (await client.create()).usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (7, 3, 10)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ('data: {"error":{"message":"boom"}}\n\n', "boom"),
        ('error: {"message":"boom"}\n\n', "boom"),
        ("", "ended before"),
        ("data: {nonsense\n\n", "unreadable"),
    ],
)
async def test_a_broken_stream_is_never_a_finished_turn(start, backend, ending, message):
    client = await start("retries = 0")
    backend.script = lambda turn: ["Half", lambda _: asyncio.sleep(0.01), cut(ending)]
    response = await client.stream()
    assert response.status == "failed"
    assert message in response.error.message
    assert [item.status for item in response.output] == ["incomplete"] * 3


async def test_a_caller_who_saw_nothing_gets_only_the_good_attempt(client, backend):
    backend.script = {"root": [refuse(503), ["Half", cut()], "Whole."]}
    assert [item.content[0].text for item in (await client.create()).output] == ["Whole."]


async def test_a_fan_out_survives_rate_limits(client, backend, skip_time):
    loop = asyncio.get_running_loop()
    refused, retried, streaming = {}, {}, set()

    async def script(turn):
        if turn.agent == "/root":
            return "Done." if turn.results else [*map(spawn, "abcd"), WAIT_ALL]
        await until(lambda: backend.of("root")[0].ended)()
        if turn.agent in refused:
            retried[turn.agent] = loop.time() - refused[turn.agent]
        if len(streaming) == 2:
            refused[turn.agent] = loop.time()
            return refuse(429, **{"Retry-After": "7"})
        streaming.add(turn.agent)
        await until(lambda: len(refused) == 2)()
        streaming.remove(turn.agent)
        return "ok"

    backend.script = script
    asking = asyncio.create_task(client.team(slots=4))
    await until(lambda: len(refused) == 2)()
    await skip_time(6.5)
    assert answer(await asking) == "Done."
    assert backend.turns[-1].text.count("Answer from") == 4
    assert len(retried) == 2
    assert min(retried.values()) >= 7


async def test_retries_are_bounded(start, backend):
    client = await start("retries = 1")
    backend.script = lambda turn: refuse(429, [{"error": {"message": "slow down"}}])
    with pytest.raises(openai.RateLimitError, match="slow down"):
        await client.create()
    assert len(backend.turns) == 2


async def test_the_backends_limit_queues_the_excess(start, backend):
    client = await start("max_concurrent = 2")
    backend.script = lambda turn: [lambda _: asyncio.sleep(0.02), "ok"]
    await asyncio.gather(*(client.create() for _ in range(6)))
    assert backend.most_open == 2


async def test_a_cancelled_waiter_takes_no_place_at_the_gate():
    gate = Gate(1)
    await gate.enter("t")
    early, late, last = (asyncio.create_task(gate.enter("t")) for _ in range(3))
    await asyncio.sleep(0)
    early.cancel()
    gate.leave()
    late.cancel()  # It has been let in, and has not run yet.
    await last
    assert gate.active == 1


async def test_a_silent_backend_times_out(start, backend):
    client = await start("retries = 0\nidle_timeout = 0.05")
    backend.script = hang
    with pytest.raises(openai.InternalServerError, match="timed out"):
        await client.create()


async def test_only_silence_counts_against_a_long_stream(start, backend):
    async def trickle(turn):
        for _ in range(12):
            await turn.delta(content="a")
            await asyncio.sleep(0.1)
        await hang(turn)

    client = await start("idle_timeout = 1")
    backend.script = lambda turn: trickle if len(backend.turns) == 1 else "Done."
    response = await client.stream()
    assert [item.content[0].text for item in of_type(response, "message")] == ["a" * 12, "Done."]


async def test_a_dead_backend_is_named_without_its_secrets(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        client = await start("retries = 0", url=f"http://me:hunter2@{address}/v1?key=hunter3")
        with pytest.raises(openai.InternalServerError, match=f"http://{address}/v1") as caught:
            await client.create()
    assert "hunter" not in caught.value.response.text


async def test_the_backends_key_is_sent_and_never_echoed(start, backend, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    client = await start('api_key_env = "KEY"')
    backend.script = lambda turn: refuse(401, {"error": f"bad {turn.request.headers['Authorization']}"})
    with pytest.raises(openai.InternalServerError, match=r"bad Bearer \.\.\."):
        await client.create()
