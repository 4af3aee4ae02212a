"""The three ways to use an agent, MCP tools, and interim responses."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.support import toolserver
from tests.support.backend import WAIT_ALL, hang, refuse, serve, spawn, until
from tests.support.backend import call as tool
from tests.support.client import answer
from tests.support.voice import voice_live

SUPPORT = {"type": "foundry_agent", "agent_name": "support", "project_name": "shop"}
BILLING = {"type": "foundry_agent", "agent_name": "billing", "project_name": "shop"}
ASK = tool("support", input="What is the limit?")


def asked(backend, model):
    return [turn for turn in backend.turns if turn.body["model"] == model]


async def test_a_lead_in_then_a_teams_answer_as_it_is_written(call, play, backend, client):
    def spoken(text):
        return until(lambda: text in call.speech.spoken)

    play(
        ["Hello!", ["Let me check.", ASK]],
        expert=[
            [spawn("a"), "Private.", WAIT_ALL],
            ["It is ten. ", " Or", spoken("It is ten."), " so."],
        ],
        a=["Secret."],
    )
    await call.update(tools=[SUPPORT])
    await call.write("Hi.")
    assert (await call.reply(), asked(backend, "expert")) == ("Hello!", [])
    await call.write("The limit?")
    assert [await call.reply(), await call.reply()] == ["Let me check.", "It is ten. Or so."]
    assert call.speech.spoken == ["Hello!", "Let me check.", "It is ten.", "Or so."]
    events = [event for event in call.events if "foundry" in event["type"]]
    assert [event["type"].rpartition(".")[2] for event in events] == [
        "delta",
        "done",
        "in_progress",
        "in_progress",
        "completed",
    ]
    assert "agent_response_id" not in events[2]
    assert answer(await client.responses.retrieve(events[3]["agent_response_id"])) == "It is ten. Or so."
    (item,) = [event["item"] for event in call.of("response.output_item.done") if event["item"].get("name")]
    assert (item["type"], item["name"], item["output"]) == (
        "foundry_agent_call",
        "support",
        "It is ten. Or so.",
    )
    assert asked(backend, "scripted")[0].body["tools"][0]["function"]["description"] == "Knows the product."


async def test_a_guess_never_reaches_the_agent(call, play, backend):
    play([ASK], expert=["Ten."])
    await call.update(tools=[SUPPORT])
    await call.say("The limit?", then=100)
    await until(lambda: backend.turns and not backend.open)()
    await call.settle()
    assert asked(backend, "expert") == []
    await call.say("", then=0)
    await call.send("input_audio_buffer.clear")
    await call.settle()
    assert (asked(backend, "expert"), call.of("response.created")) == ([], [])


@pytest.mark.parametrize(("context", "remembers"), [("agent_context", True), ("no_context", False)])
async def test_the_agents_thread_and_a_rephrased_answer(call, play, backend, context, remembers):
    play([ASK, "Just ten.", ASK, "Still ten."], expert=["A long answer.", "Another."])
    await call.update(
        tools=[SUPPORT | {"agent_context_type": context, "return_agent_response_directly": False}]
    )
    for _ in range(2):
        await call.write("The limit?")
        await call.response()
        await call.response()
    assert call.speech.spoken == ["Just ten.", "Still ten."]
    assert asked(backend, "scripted")[1].results == ["A long answer."]
    assert ("A long answer." in asked(backend, "expert")[1].text) == remembers


async def test_several_agents_are_told_one_after_the_other(call, play, backend):
    play(
        [[ASK, tool("billing", input="The price?")]],
        expert=[[until(lambda: call.speech.spoken), "Ten."]],
        clerk=["Free."],
    )
    await call.update(tools=[SUPPORT, BILLING])
    await call.write("Both?")
    assert [await call.reply() for _ in range(3)] == ["", "Free.", "Ten."]


@pytest.mark.parametrize("fault", [refuse(400), hang])
async def test_the_front_model_tells_of_a_failure_or_a_timeout(start, speech, play, backend, fault):
    play([tool("billing", input="The price?"), "Sorry."], clerk=[fault])
    client = await start(f'[agents.billing]\nmodel = "clerk"\n{speech.config}agent_timeout = 0.3')
    async with voice_live(client, speech) as call:
        await call.update(tools=[BILLING])
        await call.write("The price?")
        assert [await call.reply(), await call.reply()] == ["", "Sorry."]
    assert len(call.of("response.foundry_agent_call.failed")) == 1
    assert "failed" in backend.turns[-1].results[0]


async def test_an_agent_session(client, speech, play, backend):
    play(expert=[[spawn("a"), WAIT_ALL], "Ten.", "Yes."], a=["Secret."])
    thread = (await client.sdk.conversations.create()).id
    for question, expected in (("The limit?", "Ten."), ("Sure?", "Yes.")):
        async with voice_live(
            client, speech, agent_name="support", project_name="shop", conversation_id=thread
        ) as call:
            session = (await call.until("session.created"))["session"]
            await call.say(question)
            assert await call.reply() == expected
    assert (session["model"], session["agent"]["name"]) == ("expert", "support")
    assert backend.turns[-1].text.count("The limit?") == 1
    async with voice_live(client, agent_name="nobody", project_name="shop") as call:
        assert (await call.until("error"))["error"]["code"] == "agent_not_found"


async def test_an_agent_that_the_user_hosts(start, speech):
    bodies = []
    card = {"type": "cart.updated", "items": 2}

    async def respond(request):
        bodies.append(await request.json())
        events = (
            card,
            {"type": "response.output_text.delta", "delta": "Added."},
            {"type": "response.completed", "response": {}},
        )
        return web.Response(
            text="".join(f"data: {json.dumps(each)}\n\n" for each in events), content_type="text/event-stream"
        )

    async with serve([web.post("/v1/responses", respond)]) as url:
        client = await start(f'[agents.mine]\nurl = "{url}/v1"\n{speech.config}')
        async with voice_live(client, speech, agent_name="mine", project_name="any") as call:
            await call.send("response.create", response={"invoke_input": {"sku": 7}})
            assert await call.reply() == "Added."
    assert (bodies[0]["sku"], call.of("response.invocation.delta")[0]["delta"]) == (7, card)


@pytest.mark.parametrize("approval", ["never", "always"])
async def test_an_mcp_call(start, speech, play, backend, approval):
    play([tool("kit__search", q="tea"), "Found it."])
    async with toolserver.Tools().serving() as kit:
        client = await start(f'[mcp.kit]\nurl = "{kit.url}"\n{speech.config}')
        async with voice_live(client, speech) as call:
            server = {"type": "mcp", "server_label": "kit", "server_url": kit.url, "authorization": "hush"}
            session = await call.update(tools=[server | {"require_approval": {approval: ["search"]}}])
            await call.write("Find tea.")
            (item,) = (await call.response())["output"]
            if approval == "always":
                assert kit.calls == []
                await call.add(type="mcp_approval_response", approval_request_id=item["id"], approve=True)
            await call.send("response.create")
            assert await call.reply() == "Found it."
    assert backend.turns[1].results == ["hits for tea"]
    assert {"mcp_list_tools.completed", "response.mcp_call.completed"} <= set(call.kinds)
    assert "hush" not in json.dumps(session)


@pytest.mark.parametrize(
    "interim",
    [
        {"type": "static_interim_response", "texts": ["Hold on."], "triggers": ["tool"]},
        {"type": "llm_interim_response", "latency_threshold_ms": 100},
    ],
)
async def test_an_interim_response_fills_a_silent_call(call, play, backend, interim):
    play([ASK, "Hold on."], expert=[[until(lambda: call.audio), "Ten."]])
    await call.update(tools=[SUPPORT], interim_response=interim)
    await call.write("The limit?")
    assert [await call.reply() for _ in range(3)] == ["", "Hold on.", "Ten."]


async def test_an_interim_response_fills_only_a_slow_reply_and_is_not_remembered(call, play, backend):
    play([[until(lambda: call.audio), "Slow."], "Quick."])
    await call.update(interim_response={"type": "static_interim_response", "latency_threshold_ms": 200})
    for text in ("One.", "Two."):
        await call.write(text)
        await call.response()
    await asyncio.sleep(0.3)
    assert call.speech.spoken == ["One moment.", "Slow.", "Quick."]
    assert "moment" not in backend.turns[1].text
