"""Compaction, with field reports A12, A13 and B14."""

import json

import openai
import pytest

from tests.support.backend import WAIT, WAIT_ALL, call, finish, refuse, spawn, until
from tests.support.client import LOOKUP, answer, of_type, outputs, refused, team, user

LONG = {"content": "word " * 900}
"""About 1,300 tokens."""
EARLY = [{"type": "compaction", "compact_threshold": 1000}]
OVERFLOWS = [
    refuse(400, {"error": {"type": "exceed_context_size_error", "message": "too big"}}),
    refuse(500, {"error": {"message": "Context size has been exceeded."}}),
    refuse(400, {"error": {"code": "context_length_exceeded", "message": "too big"}}),
    refuse(400, {"type": "error", "error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}),
]
HISTORY = [user("Old task."), {"role": "assistant", "content": LONG["content"]}, user("New task.")]


def summarizes(turn):
    return "context is about to be cleared" in turn.last


def with_notes(backend, script, notes="ok"):
    """Play `script`, and answer each request for notes."""
    replies = {name: iter(moves) for name, moves in script.items()}
    backend.script = lambda turn: notes if summarizes(turn) else next(replies[turn.agent.rpartition("/")[2]])


async def test_a12_the_current_task_stays_word_for_word(client, backend):
    task = "Task B: count  the\nsheep."
    root = [[spawn("a", "Task A."), WAIT], [call("followup_task", target="a", message=task), WAIT], "Done."]
    with_notes(backend, {"root": root, "a": ["Did A.", [LONG, call("list_agents")], "Did B."]})
    response = await client.team(context_management=EARLY)
    after = backend.of("a")[-1]
    assert after.last.endswith(task)
    assert "Task A." not in after.text
    assert "word word" not in after.text
    assert (answer(response), len(of_type(response, "compaction", "/root/a"))) == ("Done.", 1)


@pytest.mark.parametrize("finishes", ["before", "during"])
async def test_a13_children_are_neither_lost_nor_forgotten(client, backend, finishes):
    def mailed():
        (run, _), *_ = client.engine.running.values()
        return any(getattr(item, "author", "") == "/root/a" for item in run.response.output)

    def compacted():
        return any("context was cleared" in turn.text for turn in backend.turns)

    pause = until(mailed) if finishes == "before" else None
    script = {
        "root": [[LONG, spawn("a"), spawn("b"), pause], WAIT_ALL, "Done."],
        "a": [[None if pause else until(lambda: any(map(summarizes, backend.turns))), "Apples."]],
        "b": [[until(compacted), "Bananas."]],
    }
    with_notes(backend, script, [until(mailed), "ok"])
    await client.team(context_management=EARLY[0])
    after = backend.of("root")[-2]
    assert after.text.count("Apples.") == 1
    assert "- /root/b: running" in after.text


@pytest.mark.parametrize("overflow", OVERFLOWS)
async def test_b14_an_overflow_gets_one_compaction_and_one_retry(client, backend, overflow):
    with_notes(backend, {"root": [overflow, "Fits.", overflow, overflow]})
    assert answer(await client.team(HISTORY)) == "Fits."
    assert backend.turns[-1].last == "New task."
    with pytest.raises(openai.BadRequestError) as caught:
        await client.create(HISTORY, **team())
    assert caught.value.code == "context_length_exceeded"


async def test_one_agent_is_compacted_only_if_it_asks(client, backend):
    with_notes(backend, {"root": [OVERFLOWS[0], OVERFLOWS[0], "Fits."]})
    with refused(code="context_length_exceeded"):
        await client.create(HISTORY)
    assert answer(await client.create(HISTORY, truncation="auto")) == "Fits."


@pytest.mark.parametrize("source", ["config", "listing"])
async def test_b14_agents_go_through_five_windows_and_never_overflow_one(start, backend, source):
    window, written = 2048, dict.fromkeys(("/root", "/root/a", "/root/b"), 0)
    backend.listing = [{"id": "scripted", "max_model_len": window}] if source == "listing" else []

    def work(turn):
        assert len(json.dumps([turn.messages, turn.body.get("tools")])) / 4 < window
        if summarizes(turn):
            return "ok"
        written[turn.agent] += 1
        if written[turn.agent] == 1 and turn.agent == "/root":
            return [spawn("a"), spawn("b")]
        if written[turn.agent] <= 1 + 5 * window // 400:
            return [{"content": "word " * 320}, call("list_agents")]
        return "Done."

    backend.script = work
    client = await start(f"context_window = {window}" if source == "config" else "")
    response = await client.team()
    assert answer(response) == "Done."
    assert all(len(of_type(response, "compaction", agent)) >= 5 for agent in written)


async def test_a_result_larger_than_the_window_is_read_in_parts(start, backend):
    client = await start("context_window = 2048")
    with_notes(backend, {"root": [call("lookup"), "Done."]})
    paused = await client.team(tools=[LOOKUP])
    facts = [f"fact-{number}é" for number in range(3000)]
    await client.team(outputs(paused, " ".join(facts)), tools=[LOOKUP], previous_response_id=paused.id)
    assert max(len(turn.text.encode()) for turn in backend.turns) < 2048 * 3
    assert " ".join(facts) in "".join(turn.last.partition("Log:\n")[2] for turn in backend.turns)


async def test_the_backends_count_corrects_the_estimate(start, backend):
    client = await start("context_window = 4096")
    with_notes(backend, {"root": [[call("list_agents"), finish(None, prompt_tokens=3500)], "Done."]})
    assert len(of_type(await client.team(HISTORY), "compaction")) == 1


@pytest.mark.parametrize("way", ["stored", "replayed", "pruned"])
async def test_a_compaction_survives_continuation(client, backend, way):
    with_notes(backend, {"root": [call("lookup"), "Done."]}, "My notes.")
    given = [
        {"role": "developer", "content": "Rule one."},
        *HISTORY[:2],
        {"role": "developer", "content": "Rule two."},
        HISTORY[2],
    ]
    options = {"tools": [LOOKUP], "context_management": EARLY}
    paused = await client.stream(given, **options)
    if way == "stored":
        await client.stream(outputs(paused), previous_response_id=paused.id, **options)
    else:
        await client.stream(
            [*(given if way == "replayed" else ()), *paused.output, *outputs(paused)], **options
        )
    *_, before, after = backend.turns
    assert after.messages[: len(before.messages)] == before.messages
    assert [after.text.count(text) for text in ("Rule one.", "Rule two.", "My notes.", "word")] == [
        1,
        1,
        1,
        0,
    ]


async def test_compact_on_request(client, backend):
    with_notes(backend, {"root": ["Done."]}, "My notes.")
    compacted = await client.responses.compact(model="scripted", input=HISTORY[:2])
    assert ([item.type for item in compacted.output], compacted.usage.input_tokens) == (["compaction"], 10)
    await client.create([*compacted.output, user("Next.")])
    assert "My notes." in backend.turns[-1].text
    assert "word" not in backend.turns[-1].text
    with pytest.raises(openai.BadRequestError, match="multi_agent"):
        options = team()
        await client.responses.compact(
            model="scripted", input=HISTORY, betas=options.pop("betas"), extra_body=options
        )
