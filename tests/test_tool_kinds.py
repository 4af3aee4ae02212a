"""Custom and namespaced tools, and named agents."""

import pytest

from tests.support.backend import WAIT_ALL, call, spawn
from tests.support.client import LOOKUP, answer, of_type, outputs, user

PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "regex", "definition": "[+-].*"},
}
CRM = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [LOOKUP, PATCH]}
SUPPORT = '[agents.support]\nmodel = "real"\ninstructions = "Be kind."\nmulti_agent = true\n'


async def test_a_custom_tool_takes_free_text(client, backend):
    backend.script = {"root": [call("patch", text="wrong"), call("patch", input='+ "a"\n'), "Done."]}
    paused = await client.stream(tools=[PATCH], tool_choice={"type": "custom", "name": "patch"})
    (made,) = of_type(paused, "custom_tool_call")
    assert made.input == '+ "a"\n'
    assert "[+-].*" in backend.turns[0].body["tools"][0]["function"]["description"]
    output = {"type": "custom_tool_call_output", "call_id": made.call_id, "output": "applied"}
    await client.stream([user("Go."), made, output], tools=[PATCH])
    assert backend.turns[-1].results == ["applied"]


async def test_a_namespace_keeps_equal_names_apart(client, backend):
    backend.script = {"root": [[call("crm__lookup"), call("lookup")], "Done."]}
    paused = await client.stream(tools=[CRM, LOOKUP])
    assert [(item.namespace, item.name) for item in paused.output] == [("crm", "lookup"), (None, "lookup")]
    await client.stream(outputs(paused), tools=[CRM, LOOKUP], previous_response_id=paused.id)
    assert [each["function"]["name"] for each in backend.turns[-1].messages[1]["tool_calls"]] == [
        "crm__lookup",
        "lookup",
    ]


@pytest.mark.parametrize("store", [True, False])
async def test_a_named_team_shows_a_plain_client_only_its_answer(start, backend, store):
    backend.script = {
        "root": [[spawn("a"), "Asking.", WAIT_ALL], "Done."],
        "a": [["Looking.", call("lookup")], "A."],
    }
    client = await start(SUPPORT)
    options = {"model": "support", "tools": [LOOKUP], "instructions": "Be brief.", "store": store}
    paused = await client.stream(**options)
    given = outputs(paused) if store else [user("Go."), *paused.output, *outputs(paused)]
    response = await client.stream(given, previous_response_id=paused.id if store else None, **options)
    assert [item.content[0].text for each in (paused, response) for item in of_type(each, "message")] == [
        "Done."
    ]
    assert (response.model, backend.turns[0].body["model"]) == ("real", "real")
    assert backend.turns[0].messages[0]["content"].endswith("Be kind.\n\nBe brief.")
    assert "Looking." in backend.of("a")[1].text
    assert all(text in backend.turns[-1].text for text in ("Asking.", "A."))
    assert [model.id async for model in client.sdk.models.list()] == ["support", "scripted"]


async def test_a_named_team_shows_everything_when_asked(start, backend):
    backend.script = {"root": [[spawn("a"), WAIT_ALL], "Done."], "a": ["A."]}
    response = await (await start(SUPPORT)).team(model="support")
    assert (answer(response), len(of_type(response, "message"))) == ("Done.", 2)
