"""The six actions and the rules of a team."""

import json

import openai
import pytest

from tests.support.backend import WAIT, WAIT_ALL, call, cut, finish, hang, refuse, spawn, until
from tests.support.client import LOOKUP, answer, of_type, outputs, owner, results, team, user


async def test_a_team_answers_from_its_subagents(client, backend):
    backend.script = {
        "root": [[spawn("a", "secret task"), spawn("b"), WAIT_ALL], "Both agree."],
        "a": ["Apples."],
        "b": ["Bananas."],
    }
    response = await client.team(instructions="House rules.")
    assert answer(response) == "Both agree."
    assert results(response, "spawn_agent") == ['{"task_name":"/root/a"}', '{"task_name":"/root/b"}']
    assert "Apples." in backend.turns[-1].last
    assert "Bananas." in backend.turns[-1].last
    assert all(item.agent for item in response.output)
    assert all(owner(mail) == mail.recipient for mail in of_type(response, "agent_message"))
    assert "secret task" not in "".join(event.to_json() for event in client.events)
    assert backend.turns[0].messages[0]["content"].endswith("House rules.")
    assert (response.usage.input_tokens, response.usage.by_agent["/root"]["model_calls"]) == (40, 2)


async def test_mail_can_be_revealed(client, backend):
    backend.script = {"root": [[spawn("a", "secret task"), WAIT], "Done."], "a": ["Apples."]}
    response = await client.stream(**team(reveal_messages=True))
    assert [mail.content[1].text for mail in of_type(response, "agent_message")] == ["secret task", "Apples."]
    assert json.loads(response.output[0].arguments)["message"] == "secret task"


async def test_prompts_only_grow_and_children_share_their_parents_prefix(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], [spawn("b"), WAIT], "Done."], "a": ["A."], "b": ["B."]}
    await client.team(tools=[LOOKUP])
    first, second, third = backend.of("root")
    for before, after in (
        (first, second),
        (second, third),
        (first, *backend.of("a")),
        (second, *backend.of("b")),
    ):
        assert after.messages[: len(before.messages)] == before.messages
        assert after.body["tools"] == before.body["tools"]


@pytest.mark.parametrize(("turns", "inherited"), [("all", "123"), ("none", ""), ("2", "23"), ("9", "123")])
async def test_fork_turns(client, backend, turns, inherited):
    backend.script = {"root": [[spawn("a", fork_turns=turns), WAIT], "Done."], "a": ["A."]}
    reply = {"role": "assistant", "content": "ok"}
    await client.team([user("q1"), reply, user("q2"), reply, user("q3")])
    assert "".join(n for n in "123" if f"q{n}" in backend.of("a")[0].text) == inherited


async def test_a_spawn_starts_while_its_caller_is_still_streaming(client, backend):
    backend.script = {"root": [[spawn("a"), until(lambda: backend.of("a")), WAIT], "Done."], "a": ["A."]}
    assert answer(await client.team()) == "Done."


async def test_excess_turns_queue_in_order(client, backend):
    names = "abcdef"
    backend.script = {"root": [[*map(spawn, names), WAIT_ALL], "Done."]} | {name: ["ok"] for name in names}
    await client.team(slots=1)
    assert [turn.agent[-1] for turn in backend.turns[1:-1]] == list(names)


async def test_messages_queue_and_follow_ups_wake(client, backend):
    backend.script = {
        "root": [
            [spawn("a"), WAIT],
            call("send_message", target="a", message="a note"),
            [call("followup_task", target="/root/a", message="again"), WAIT],
            "Done.",
        ],
        "a": ["First.", "Second."],
    }
    await client.team()
    assert [turn.agent for turn in backend.turns] == [
        "/root",
        "/root/a",
        "/root",
        "/root",
        "/root/a",
        "/root",
    ]
    assert all(text in backend.of("a")[1].text for text in ("First.", "a note", "again"))


async def test_a_message_ends_a_wait_for_all(client, backend):
    backend.script = {
        "root": [[spawn("a"), WAIT_ALL], WAIT_ALL, "Done."],
        "a": [
            [
                call("send_message", target="/root", message="help"),
                until(lambda: len(backend.of("root")) > 1),
            ],
            "A.",
        ],
    }
    await client.team()
    assert backend.of("root")[1].last.endswith("help")


async def test_interrupt_keeps_the_context_and_drops_the_open_text(client, backend):
    backend.script = {
        "root": [
            [spawn("a", "first job"), until(lambda: backend.of("a")), call("interrupt_agent", target="a")],
            [call("list_agents"), call("followup_task", target="a", message="second job"), WAIT],
            "Done.",
        ],
        "a": [["Half", hang], "Whole."],
    }
    response = await client.team()
    assert results(response, "interrupt_agent") == ['{"previous_status":"running"}']
    listed = json.loads(results(response, "list_agents")[0])["agents"][1]
    assert (listed["agent_status"], listed["last_task_message"][:4]) == ("interrupted", "enc_")
    assert '"last_task_message":"first job"' in backend.of("root")[2].text
    assert "first job" in backend.of("a")[1].text
    assert "Half" not in backend.of("a")[1].text


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (spawn("Bad Name"), "task_name must be"),
        (spawn("a", " "), "message is empty"),
        (spawn("a", fork_turns="0"), "fork_turns must be"),
        (call("spawn_agent"), "missing required field"),
        (call("send_message", target="ghost", message="x"), "no agent /root/ghost"),
        (call("followup_task", target="/root", message="x"), "is you"),
        (call("wait_agent", until="soon"), "soon"),
        (
            {"tool_calls": [{"index": 0, "function": {"name": "spawn_agent", "arguments": "{oops}"}}]},
            "not a valid JSON",
        ),
    ],
)
async def test_a_bad_action_goes_back_to_the_model(client, backend, action, complaint):
    backend.script = {"root": [action, "Sorry."]}
    assert answer(await client.team()) == "Sorry."
    assert complaint in backend.turns[1].last


async def test_an_early_answer_is_commentary_and_root_gets_another_turn(client, backend):
    backend.script = {
        "root": [spawn("a"), "Too early.", "With A."],
        "a": [[until(lambda: len(backend.of("root")) > 1 and backend.of("root")[1].ended), "A."]],
    }
    response = await client.team()
    assert [message.phase for message in of_type(response, "message", "/root")] == [
        "commentary",
        "final_answer",
    ]
    assert "A." in backend.turns[-1].last


async def test_a_call_downgrades_the_text_before_it(client, backend):
    backend.script = {"root": [["Let me see.", call("list_agents")], "Done."]}
    response = await client.team()
    assert client.events[2].item.phase == "final_answer"
    assert response.output[0].phase == "commentary"


async def test_a_cut_off_subagent_says_so(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": [["Half", finish("length")]]}
    assert (await client.team()).status == "completed"
    assert backend.turns[-1].last.endswith("Half\n[This answer was cut off.]")


async def test_closed_calls_stand_when_a_stream_breaks(client, backend):
    backend.script = {"root": [[spawn("a"), "I will now", cut()], WAIT_ALL, "Done."], "a": ["A."]}
    response = await client.team()
    assert [message.status for message in of_type(response, "message", "/root")] == [
        "incomplete",
        "completed",
    ]
    assert len(backend.of("a")) == 1
    assert "I will now" not in backend.turns[-1].text


async def test_schema_and_forced_choice_bind_only_root(start, backend):
    client = await start('profile = "both"\n[profiles.both]\ntools_with_schema = true')
    backend.script = {"root": [[spawn("a"), WAIT], "{}"], "a": ["A."]}
    await client.team(text={"format": {"type": "json_object"}}, tool_choice="required", max_output_tokens=50)
    assert [("response_format" in turn.body, "tool_choice" in turn.body) for turn in backend.turns] == [
        (True, True),
        (False, False),
        (True, False),
    ]
    assert {turn.body["max_tokens"] for turn in backend.turns} == {50}


async def test_a_failed_root_can_be_continued_with_its_subagents_results(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], refuse(400), "Recovered."], "a": ["Apples."]}
    with pytest.raises(openai.BadRequestError) as caught:
        await client.create(**team())
    assert caught.value.response.headers["x-should-retry"] == "false"
    failed = caught.value.response.json()["response"]
    assert answer(await client.team([], previous_response_id=failed["id"])) == "Recovered."
    assert "Apples." in backend.turns[-1].last


async def test_agents_of_earlier_runs_stay_addressable_and_can_be_replaced(client, backend):
    backend.script = {
        "root": [
            [spawn("a"), spawn("b"), spawn("b"), WAIT_ALL],
            "One.",
            [call("followup_task", target="a", message="more"), spawn("b", fork_turns="none"), WAIT_ALL],
            "Two.",
        ],
        "a": ["Old a.", "New a."],
        "b": ["Old b.", "New b."],
    }
    first = await client.team()
    assert "already exists" in results(first, "spawn_agent")[2]
    assert answer(await client.team("Again.", previous_response_id=first.id)) == "Two."
    assert "Old a." in backend.of("a")[1].text
    assert "Old b." not in backend.of("b")[1].text


@pytest.mark.parametrize("way", ["stored", "index order", "done order", "by agent, without ids"])
async def test_calls_from_any_agent_continue_after_a_restart(start, backend, way):
    backend.script = {
        "root": [[spawn("a"), spawn("b"), spawn("c"), WAIT_ALL], "Done."],
        "a": [[{"reasoning": "hm"}, "Looking.", call("lookup", key="a")], "A."],
        "b": [call("lookup", key="b"), "B."],
        "c": ["C."],
    }
    client = await start()
    first = await client.team(slots=2, tools=[LOOKUP], store=way == "stored")
    assert first.status == "completed"
    assert backend.of("c") == []  # Agents that wait on the client keep their slots.
    log = [item.to_dict() for item in (client.done_items if way == "done order" else first.output)]
    if way == "by agent, without ids":
        log = sorted(
            (item | {"id": None} for item in log), key=lambda item: item["agent"]["agent_name"], reverse=True
        )
    client = await start()
    if way == "stored":
        second = await client.team(outputs(first), slots=2, tools=[LOOKUP], previous_response_id=first.id)
    else:
        second = await client.team([user("Go."), *log, *outputs(first)], slots=2, tools=[LOOKUP], store=False)
    assert answer(second) == "Done."
    assert [backend.of(name)[1].last for name in "ab"] == ['found {"key": "a"}', 'found {"key": "b"}']
    assert all(text in backend.turns[-1].last for text in ("A.", "B.", "C."))


async def test_items_of_agents_whose_spawn_is_missing_are_ignored(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], "One.", "Two."], "a": [call("lookup"), "A."]}
    first = await client.team(tools=[LOOKUP])
    second = await client.team(outputs(first), tools=[LOOKUP], previous_response_id=first.id)
    log = [user("Go."), *of_type(first, "function_call"), *outputs(first), second.output[-1], user("More.")]
    assert answer(await client.team(log, tools=[LOOKUP])) == "Two."
    assert backend.turns[-1].roles == ["system", "user", "assistant", "user"]


async def test_a_tree_fifty_deep_finishes_with_one_slot(client, backend):
    def script(turn):
        if "Answer from" in turn.last or turn.agent.count("/") > 50:
            return f"depth {turn.agent.count('/') - 1}"
        return [spawn("n"), WAIT]

    backend.script = script
    assert answer(await client.team(slots=1)) == "depth 0"
    assert len(backend.turns) == 101


async def test_two_hundred_siblings_finish(client, backend):
    def script(turn):
        if turn.agent != "/root":
            return "ok"
        return (
            str(turn.text.count("Answer from"))
            if turn.results
            else [*(spawn(f"a{n}") for n in range(200)), WAIT_ALL]
        )

    backend.script = script
    assert answer(await client.team()) == "200"
    assert backend.most_open <= 4
