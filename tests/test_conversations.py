"""The Conversations API, `input_items` and `input_tokens`."""

import openai
import pytest

from tests.support.backend import WAIT_ALL, call, finish, hang, refuse, spawn, until
from tests.support.client import LOOKUP, answer, outputs, refused, user
from tests.support.postgres import on_both_databases

pytestmark = on_both_databases


async def texts(pages):
    return [item.content[0].text async for item in pages]


async def test_a_conversation_and_its_items(client):
    conversations, items = client.sdk.conversations, client.sdk.conversations.items
    made = await conversations.create(
        items=[user("0"), {"role": "assistant", "content": "1"}], metadata={"a": "b"}
    )
    added = await items.create(made.id, items=[user(text) for text in "234"])
    assert await texts(items.list(made.id, limit=2)) == list("43210")
    assert (await items.retrieve(added.first_id, conversation_id=made.id)).content[0].text == "2"
    await items.delete(added.first_id, conversation_id=made.id)
    assert await texts(items.list(made.id, limit=3, order="asc")) == list("0134")
    await conversations.update(made.id, metadata={"c": "d"})
    assert (await conversations.retrieve(made.id)).metadata == {"c": "d"}
    with refused(param="items[1].encrypted_content"):
        await items.create(made.id, items=[user("5"), {"type": "compaction", "encrypted_content": "enc_x"}])
    assert (await conversations.delete(made.id)).deleted
    with pytest.raises(openai.NotFoundError):
        await client.create(conversation=made.id)


@pytest.mark.parametrize("options", [{}, {"store": False}, {"background": True}])
async def test_a_team_pauses_and_resumes_in_a_conversation(client, backend, options):
    backend.script = {"root": [[spawn("a"), WAIT_ALL], "Done.", "Again."], "a": [call("lookup"), "A."]}
    options |= {"conversation": (await client.sdk.conversations.create()).id, "tools": [LOOKUP]}
    paused = await client.team(**options)
    assert answer(await client.team(outputs(paused), **options)) == "Done."
    assert (await client.team("More.", **options)).conversation.id == options["conversation"]
    assert "Done." in backend.turns[-1].text


async def test_a_response_of_a_conversation_can_be_branched_from(client, backend):
    backend.script = {"root": ["One.", "Two.", "Branch."]}
    conversation = await client.sdk.conversations.create(items=[user("Start.")])
    first = await client.create(conversation=conversation.id)
    await client.create(conversation={"id": conversation.id})
    await client.create(previous_response_id=first.id)
    assert [text in backend.turns[-1].text for text in ("Start.", "One.", "Two.")] == [True, True, False]


async def test_one_response_at_a_time_and_only_a_finished_one_counts(client, backend):
    backend.script = {"root": [refuse(400), hang]}
    conversation = await client.sdk.conversations.create()
    assert (await client.stream(conversation=conversation.id)).status == "failed"
    running = await client.create(conversation=conversation.id, background=True)
    await until(lambda: backend.open)()
    with refused(code="conversation_locked"):
        await client.create(conversation=conversation.id)
    await client.responses.cancel(running.id)
    assert (await client.sdk.conversations.items.list(conversation.id)).data == []


async def test_input_items_cover_the_chain(client, backend):
    backend.script = {"root": ["2", "4", "5"]}
    first = await client.create([{"role": "developer", "content": "0"}, user("1")])
    second = await client.create("3", previous_response_id=first.id)
    listed = client.responses.input_items.list
    assert await texts(listed(second.id, limit=3)) == list("3210")
    assert await texts(listed(second.id, limit=1, order="asc")) == list("0123")
    await client.create([{"id": (await listed(second.id)).first_id}])
    assert backend.turns[-1].text == "3"
    with pytest.raises(openai.BadRequestError, match="limit"):
        await listed(second.id, limit=101)


async def test_input_tokens_are_the_backends_count(client, backend):
    backend.script = lambda _: finish("length", prompt_tokens=1234)
    counted = await client.responses.input_tokens.count(model="scripted", input="Go.", tools=[LOOKUP])
    assert (counted.input_tokens, backend.turns[0].body["max_tokens"]) == (1234, 1)
