"""What the scripted model does, decided from the transcript alone, so every server gets the same."""

import json
import re
from typing import Any, NamedTuple

_MARK = re.compile(r"<<(job|part) ([^>]*)>>")
_SMALL_TALK = "It is good to hear you. What can I do for you today?"
_ANSWER = "The basic plan covers up to five devices at once. " * 10


class Message(NamedTuple):
    role: str
    text: str
    calls: str = ""


class Reply(NamedTuple):
    tokens: list[str]
    calls: list[tuple[str, dict[str, Any]]] = []
    delay: float = 0
    """Seconds to the first token."""
    pace: float = 0
    """Seconds between tokens."""
    call_tokens: int = 1


def job(padding: int = 2000, **settings: object) -> str:
    """A prompt of about `padding` bytes that holds its own script."""
    filler = "".join(f"Line {number} of the document under review. " for number in range(padding // 36))
    return f"{filler[:padding]}<<job {' '.join(f'{name}={value}' for name, value in settings.items())}>>"


def decide(model: str, messages: list[Message], tools: list[str]) -> Reply:
    if model in ("small-talk", "hand-over", "expert"):
        return _voice(model)
    marks = [mark for each in messages if each.role == "user" for mark in _MARK.findall(each.text[-600:])]
    kind, words = marks[-1] if marks else ("job", "")
    settings = dict(word.split("=") for word in words.split())
    count, pace = int(settings.get("tokens", 20)), float(settings.get("pace", 0))
    delay, children = float(settings.get("delay", 0)), int(settings.get("children", 0))
    text = [f" w{number % 97}x" for number in range(count)]
    if kind == "part":
        return Reply([*text[1:], " <<done>>"], [], delay, pace)
    if (tool := settings.get("tool")) and messages[-1].role != "tool":
        return Reply([], [(tool, {"q": "tea"})] * int(settings.get("calls", 1)), delay)
    if sum(each.text.count("<<done>>") for each in messages) >= children:
        return Reply(text, [], delay, pace)
    wait = ("wait_agent", {"until": "all"} if settings.get("until") == "all" else {})
    if any("<<part" in each.calls for each in messages):
        return Reply([], [wait], delay)
    stagger = float(settings.get("stagger", 0))
    tasks = [
        f"<<part tokens={count} pace={pace} delay={delay + stagger * (n + 1)}>>" for n in range(children)
    ]
    if "spawn_agent" not in tools:  # Agents as tools.
        return Reply([], [(tools[0], {"input": task}) for task in tasks], delay)
    spawns = [("spawn_agent", {"task_name": f"part{n}", "message": task}) for n, task in enumerate(tasks)]
    return Reply([], [*spawns, wait], delay)


def _voice(model: str) -> Reply:
    def tokens(text: str) -> list[str]:
        return re.findall(r"\s*\w+|[.?]", text)

    if model == "expert":
        return Reply(tokens(_ANSWER)[:100], [], 3, 0.015)
    if model == "small-talk":
        return Reply(tokens(_SMALL_TALK), [], 0.23, 0.015)
    return Reply(
        tokens("Let me check."), [("expert", {"input": "How many devices does it cover?"})], 0.23, 0.015, 15
    )


def fragments(arguments: dict[str, Any], count: int) -> list[str]:
    text = json.dumps(arguments)
    return [text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count)]
