"""The Agents SDK's hosted multi-agent model."""

import asyncio
from functools import partial

import agents
import pytest
from agents.extensions.experimental.hosted_multi_agent import OpenAIHostedMultiAgentModel

from tests.support.backend import WAIT_ALL, call, spawn

agents.set_tracing_disabled(True)


def lead(client, seconds=0):
    @agents.function_tool
    async def lookup(key: str) -> str:
        await asyncio.sleep(seconds)
        return f"found {key}"

    return agents.Agent("lead", tools=[lookup], model=OpenAIHostedMultiAgentModel("scripted", client.sdk))


@pytest.mark.parametrize("seconds", [0, 0.5])
async def test_a_team_with_tools_over_two_user_turns(client, backend, seconds):
    both = [spawn("a"), spawn("b"), WAIT_ALL]
    backend.script = {
        "root": [both, "First.", both, "Second."],
        "a": [call("lookup", key="a"), "A."] * 2,
        "b": [call("lookup", key="b"), "B."] * 2,
    }
    agent = lead(client, seconds)
    first = await agents.Runner.run(agent, "One.")
    second = await agents.Runner.run(agent, [*first.to_input_list(), {"role": "user", "content": "Two."}])
    assert (first.final_output, second.final_output) == ("First.", "Second.")
    assert [turn.results[-1] for turn in backend.of("b")[1::2]] == ["found b"] * 2
    assert "First." in backend.turns[-1].text


async def test_a_slow_tool_beside_a_streaming_sibling_outlasts_the_keep_alive(client, backend, monkeypatch):
    """The client's two intervals of 20 s are scaled down, as is a tool of 60 s."""
    quick = {"ping_interval": 0.5, "ping_timeout": 0.5}
    monkeypatch.setattr(
        client.responses, "connect", partial(client.responses.connect, websocket_connection_options=quick)
    )

    async def chatter(turn):
        while len(backend.of("a")) < 2:
            await turn.delta(content="more ")
            await asyncio.sleep(0.005)

    backend.script = {
        "root": [[spawn("a"), spawn("b"), WAIT_ALL], "Done."],
        "a": [call("lookup", key="a"), "A."],
        "b": [chatter],
    }
    assert (await agents.Runner.run(lead(client, 1.5), "Go.")).final_output == "Done."
