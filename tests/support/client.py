"""The official SDK, with every event and response checked against the protocol."""

import ssl

import openai
import pytest

BETA = "responses_multi_agent=v1"
TERMINAL = ("response.completed", "response.incomplete", "response.failed")
OPEN_RESPONSES_FIELDS = {
    *("id", "object", "created_at", "completed_at", "status", "incomplete_details", "model"),
    *("previous_response_id", "instructions", "output", "error", "tools", "tool_choice", "truncation"),
    *("parallel_tool_calls", "text", "top_p", "presence_penalty", "frequency_penalty", "top_logprobs"),
    *("temperature", "reasoning", "usage", "max_output_tokens", "max_tool_calls", "store", "background"),
    *("service_tier", "metadata", "safety_identifier", "prompt_cache_key"),
}
LOOKUP = {
    "type": "function",
    "name": "lookup",
    "description": "Look a key up.",
    "parameters": {"type": "object", "properties": {"key": {"type": "string"}}},
    "strict": False,
}
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading them would take most of each test.


class Client:
    def __init__(self, url, engine=None, key="unused"):
        self.url = url
        self.engine = engine
        self.sdk = openai.AsyncOpenAI(
            base_url=f"{url}/v1",
            api_key=key,
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(verify=_NO_CERTIFICATES, trust_env=False),
            _strict_response_validation=True,
        )
        self.responses = self.sdk.beta.responses
        self.events = []
        """Those of the latest stream."""

    async def create(self, content="Go.", **options):
        """One agent, not streamed."""
        response = await self.responses.create(**{"model": "scripted", "input": content} | options)
        check_response(response)
        return response

    async def stream(self, content="Go.", **options):
        """One agent, streamed."""
        stream = await self.responses.create(
            **{"model": "scripted", "input": content, "stream": True} | options
        )
        self.events = [event async for event in stream]
        return check_stream(self.events)

    async def team(self, content="Go.", slots=None, **options):
        """A team, streamed."""
        return await self.stream(content, **team(slots) | options)

    @property
    def done_items(self):
        return [event.item for event in self.events if event.type == "response.output_item.done"]


def team(slots=None, **settings):
    settings |= {"max_concurrent_subagents": slots} if slots else {}
    return {"multi_agent": {"enabled": True, **settings}, "betas": [BETA]}


def check_response(response):
    assert response.to_dict().keys() >= OPEN_RESPONSES_FIELDS
    assert len({item.id for item in response.output}) == len(response.output)


def check_stream(events):
    """Check that the events tell the story of the final response, and return that."""
    assert [event.sequence_number for event in events] == list(range(len(events)))
    events = [event for event in events if not event.type.startswith("response.inject.")]
    assert events[0].type == "response.created"
    assert [event.type in TERMINAL for event in events] == [False] * (len(events) - 1) + [True]
    opened, closed, texts = [], {}, {}
    for event in events:
        if hasattr(event, "response"):
            check_response(event.response)
        elif event.type == "response.output_item.added":
            assert event.output_index == len(opened)
            opened.append(event.item)
        elif event.type != "error":
            index = event.output_index
            assert index not in closed
            assert event.agent is None or event.agent.agent_name == opened[index].agent.agent_name
            if event.type == "response.output_item.done":
                closed[index] = event.item
            elif event.type.endswith("text.delta"):
                texts[index] = texts.get(index, "") + event.delta
            elif event.type.endswith("text.done"):
                assert event.text == texts.get(index, "")
    response = events[-1].response
    assert [closed[index].to_dict() for index in range(len(opened))] == [
        item.to_dict() for item in response.output
    ]
    return response


def refused(**fields):
    """Expect an error with these fields."""
    return pytest.raises(openai.APIStatusError, check=lambda error: fields.items() <= error.body.items())


def owner(item):
    return item.agent.agent_name if item.agent else "/root"


def of_type(response, kind, agent=None):
    return [item for item in response.output if item.type == kind and agent in (None, owner(item))]


def answer(response):
    """Root's one final answer."""
    (message,) = [item for item in of_type(response, "message", "/root") if item.phase == "final_answer"]
    return message.content[0].text


def results(response, action):
    return [
        item.output[0].text for item in of_type(response, "multi_agent_call_output") if item.action == action
    ]


def outputs(response, text="found"):
    """An output for each function call."""
    return [
        {"type": "function_call_output", "call_id": item.call_id, "output": f"{text} {item.arguments}"}
        for item in of_type(response, "function_call")
    ]


def user(text):
    return {"role": "user", "content": text}
