"""Valid messages for fuzzing to start from.

None holds a server's URL, so no mutant can name one: MCP tools go by the label of the tests' own server.
"""

import json

from tests.support.client import LOOKUP, user

TEAM = {"enabled": True, "max_concurrent_subagents": 2, "max_model_calls": 20, "reveal_messages": False}
MCP = {"type": "mcp", "server_label": "kit", "allowed_tools": ["search"], "require_approval": "always"}
_CUSTOM = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "regex", "definition": "a"},
}
_PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
_SCHEMA = {"type": "json_schema", "name": "n", "schema": {"type": "object"}, "strict": True}


def _words(text):
    return [{"type": "input_text", "text": text}]


REQUESTS = [
    {"input": "Hi.", "instructions": "Be brief.", "temperature": 1, "top_p": 0.5, "max_output_tokens": 50},
    {
        "input": "Hi.",
        "stream": True,
        "store": True,
        "metadata": {"a": "b"},
        "user": "u",
        "truncation": "auto",
    },
    {"input": "Hi.", "background": True, "stream": True, "reasoning": {"effort": "low", "summary": "auto"}},
    {"input": "Hi.", "model": "expert", "text": {"format": _SCHEMA, "verbosity": "low"}, "tools": [LOOKUP]},
    {"input": [{"role": "developer", "content": "Be kind."}, user([*_words("See."), _PICTURE])]},
    {"input": [user("Hi."), {"type": "compaction_trigger"}], "stream_options": {"a": 1}},
    {"input": "Hi. " * 1200, "context_management": [{"type": "compaction", "compact_threshold": 1000}]},
    {"input": "Hi.", "tools": [LOOKUP], "tool_choice": {"type": "function", "name": "lookup"}},
    {"input": "Hi.", "tools": [{"type": "web_search"}], "max_tool_calls": 1, "parallel_tool_calls": False},
    {
        "input": "Hi.",
        "tools": [{"type": "namespace", "name": "box", "tools": [LOOKUP]}, _CUSTOM],
        "tool_choice": {
            "type": "allowed_tools",
            "mode": "required",
            "tools": [{"type": "custom", "name": "patch"}],
        },
    },
    {"input": "Hi.", "tools": [_CUSTOM], "include": ["reasoning.encrypted_content"]},
    {"input": "Hi.", "tools": [MCP], "tool_choice": "required"},
    {"input": "Split.", "multi_agent": TEAM, "tools": [LOOKUP]},
    {"input": "Split.", "multi_agent": TEAM | {"reveal_messages": True}, "stream": True},
]


def answers(output):
    """What a client owes for these output items."""
    owed = []
    for item in output:
        if item["type"] in ("function_call", "custom_tool_call"):
            owed.append({"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "found"})
        elif item["type"] == "mcp_approval_request":
            owed.append({"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": True})
    return owed


_AGENT = {"type": "foundry_agent", "agent_name": "expert", "agent_context_type": "agent_context"}
_DETECTION = {"type": "server_vad", "threshold": 0.5, "silence_duration_ms": 200, "idle_timeout_ms": 5000}
_SAID = {"type": "message", "role": "user", "content": _words("Hello.")}
_ANY_SESSION = [
    {"instructions": "Be brief.", "tools": [LOOKUP], "tool_choice": "auto", "model": "scripted"},
    {"tools": [LOOKUP], "tool_choice": {"type": "function", "name": "lookup"}},
    {"tools": [_AGENT]},
    {"tools": [_AGENT | {"return_agent_response_directly": False}]},
    {"tools": [MCP], "tool_choice": {"type": "mcp", "server_label": "kit", "name": "search"}},
]
_VOICE_LIVE = (
    [
        {"modalities": ["text"], "temperature": 0.5, "max_response_output_tokens": "inf"},
        {"voice": {"type": "azure-standard", "name": "en-US-Ava", "locale": "en-US", "rate": "1.2"}},
        {"turn_detection": _DETECTION, "input_audio_transcription": {"model": "m", "language": "en,ja"}},
        {"input_audio_format": "g711_ulaw", "input_audio_echo_cancellation": {"channels": 2}},
        {"interim_response": {"type": "static_interim_response", "triggers": ["tool"], "texts": ["Wait."]}},
        {"interim_response": {"type": "llm_interim_response", "latency_threshold_ms": 0}},
    ],
    [
        {"commit": False, "input_items": [_SAID, {"type": "item_reference", "id": "first"}]},
        {"append_input_items": [_SAID], "max_output_tokens": 20, "tools": [LOOKUP]},
        {"pre_generated_assistant_message": _SAID | {"role": "assistant"}, "metadata": {"a": "b"}},
    ],
)
_REALTIME = (
    [
        {"type": "realtime", "output_modalities": ["text"], "max_output_tokens": 20, "tracing": "auto"},
        {"audio": {"input": {"format": {"type": "audio/pcm", "rate": 24_000}, "turn_detection": _DETECTION}}},
        {"audio": {"output": {"voice": "marin", "speed": 1.5}}, "reasoning": {"effort": "low"}},
    ],
    [
        {"conversation": "none", "input": [_SAID, {"type": "item_reference", "id": "first"}]},
        {"output_modalities": ["text"], "instructions": "Rhyme.", "tools": [LOOKUP], "metadata": {"a": "b"}},
    ],
)
DIALECTS = {"/voice-live/realtime": _VOICE_LIVE, "/v1/realtime": _REALTIME}
"""Each route's own sessions and responses."""


def voice_events(route, item):
    """Those that name an item name `item`."""
    sessions, responses = DIALECTS[route]
    items = [
        _SAID | {"id": "first"},
        _SAID | {"role": "system"},
        _SAID | {"content": [_PICTURE]},
        {"type": "function_call", "call_id": "c", "name": "lookup", "arguments": "{}"},
        {"type": "function_call_output", "call_id": item.get("call_id", "c"), "output": "found"},
        {"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": True},
    ]
    return [
        *({"type": "session.update", "session": each} for each in _ANY_SESSION + sessions),
        *({"type": "response.create", "response": each} for each in responses),
        *({"type": "conversation.item.create", "item": each} for each in items),
        *[{"type": "response.create", "event_id": "e"}] * 6,
        {"type": "conversation.item.create", "item": _SAID, "previous_item_id": item["id"]},
        {"type": "conversation.item.retrieve", "item_id": item["id"]},
        {"type": "conversation.item.delete", "item_id": item["id"]},
        {"type": "conversation.item.truncate", "item_id": item["id"], "content_index": 0, "audio_end_ms": 5},
        {"type": "input_text.delta", "id": item["id"], "delta": "More."},
        {"type": "response.cancel"},
        {"type": "input_audio_buffer.commit"},
        {"type": "input_audio_buffer.clear"},
        {"type": "output_audio_buffer.clear"},
    ]


def _chat(calls):
    def chunk(reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    events = [chunk(reasoning_content="Hm."), chunk(content="<think>So.</think>"), chunk(content="Hello.")]
    for index, (name, arguments) in enumerate(calls):
        opening = {"index": index, "id": f"c{index}", "extra_content": {"signature": "s"}}
        events.append(chunk(tool_calls=[opening | {"function": {"name": name, "arguments": ""}}]))
        events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": arguments}}]))
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 2}}
    return [*events, chunk("tool_calls" if calls else "stop"), {"choices": [], "usage": usage}]


def _responses(calls):
    items = [
        {"type": "reasoning", "encrypted_content": "x", "summary": [{"type": "summary_text", "text": "Hm."}]}
    ]
    items += ({"type": "function_call", "name": name, "arguments": arguments} for name, arguments in calls)
    usage = {"input_tokens": 9, "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2}}
    return [
        {"type": "response.reasoning_text.delta", "delta": "Hm."},
        {"type": "response.output_text.delta", "delta": "Hello.", "agent": {"agent_name": "/root"}},
        *(
            {"type": "response.output_item.done", "output_index": at, "item": it}
            for at, it in enumerate(items)
        ),
        {"type": "response.completed", "response": {"usage": usage, "incomplete_details": None}},
    ]


def _anthropic(calls):
    blocks = [
        ({"type": "thinking"}, {"thinking": "Hm.", "signature": "s"}),
        ({"type": "redacted_thinking", "data": "x"}, {}),
        ({"type": "text"}, {"text": "Hello."}),
        *(({"type": "tool_use", "name": name}, {"partial_json": arguments}) for name, arguments in calls),
    ]
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 2}}}
    ]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    return [*events, {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}}]


_SPAWN = "spawn_agent", {"task_name": "a", "message": "Work.", "fork_turns": "1"}
_CALLS = [
    [],
    [("lookup", {"key": "tea"}), ("patch", {"input": "a"})],
    [_SPAWN, ("wait_agent", {"until": "all", "timeout_ms": 1000})],
    [_SPAWN, ("send_message", {"target": "a", "message": "Hi."}), ("list_agents", {"path_prefix": "/root"})],
    [
        _SPAWN,
        ("interrupt_agent", {"target": "a"}),
        ("followup_task", {"target": "/root/a", "message": "More."}),
    ],
]
FAILURES = [
    {"type": "error", "error": {"message": "The prompt is too long.", "code": 400}},
    {"type": "response.failed", "response": {"error": {"message": "Busy.", "code": 429}}},
]
STREAM_TOOLS = [LOOKUP, _CUSTOM]


def streams(api):
    """The events of a backend's replies. The first is a plain answer."""
    write = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[api]
    replies = [write([(name, json.dumps(arguments)) for name, arguments in calls]) for calls in _CALLS]
    return replies + [[*replies[0][:2], failure] for failure in FAILURES]
