"""`antiphon probe`."""

import math
import statistics
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from antiphon.cli.terminal import printable
from antiphon.config import Agent, Alias, Config, ConfigError, Voice, read_table
from antiphon.engine import Engine
from antiphon.speech import Speech
from antiphon.voice.probe import BUILT_IN, Cases, Trial, try_turn

_STAND_IN = "specialist"
_DIRECT = "the agent, directly"


async def probe(config: Config, models: list[str], agent: str | None, path: Path | None, rounds: int) -> None:
    cases = read_table(path, Cases) if path else BUILT_IN
    if not (cases.delegate or cases.answer) or not all(map(str.strip, cases.delegate + cases.answer)):
        raise ConfigError(f"{path}: 'delegate' and 'answer' must list questions, and none may be empty.")
    for name in models:
        if name not in config.models and config.default_backend:
            config.models[name] = Alias(name=name)
    agent = _choose_agent(config, agent, models)
    description = cases.description if path or not config.agents[agent].description else None
    settings: dict[str, Any] = {
        "tools": [{"type": "foundry_agent", "agent_name": agent, "description": description}]
    }
    settings |= {"instructions": cases.instructions} if cases.instructions else {}
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory())
        engine = await stack.enter_async_context(Engine.open(config, f"{scratch}/probe.db"))
        speech = await stack.enter_async_context(aclosing(Speech(Voice())))
        models = models or [(await engine.catalog.resolve(None)).name]
        await engine.catalog.warm_up()
        questions = [(True, each) for each in cases.delegate] + [(False, each) for each in cases.answer]
        turns = [(model, *question) for model in [*models, agent] for question in questions * rounds]
        results: dict[str, list[tuple[bool, Trial]]] = {}
        for model, hard, question in track(turns, "Probing", console=Console(stderr=True), transient=True):
            trial = await try_turn(engine, speech, model, {} if model == agent else settings, question)
            results.setdefault(_DIRECT if model == agent else model, []).append((hard, trial))
    Console().print(_table(results))


def _choose_agent(config: Config, name: str | None, models: list[str]) -> str:
    if name is None and not config.agents:
        brief = "You support a software product. Answer in one or two sentences."
        config.agents[_STAND_IN] = Agent(models[0] if models else None, instructions=brief)
    if name is not None and name not in config.agents:
        raise ConfigError(f"--agent names {name!r}, which the config does not define.")
    return name or next(iter(config.agents))


def _table(results: dict[str, list[tuple[bool, Trial]]]) -> Table:
    table = Table("", caption="Times are to the first text, in ms: median / 95th percentile")
    for name in results:
        table.add_column(Text(printable(name)), justify="right", overflow="fold")
    columns = [_figures(trials, direct=name == _DIRECT) for name, trials in results.items()]
    for label in columns[0]:
        table.add_row(label, *(column.get(label, "") for column in columns))
    return table


def _figures(trials: list[tuple[bool, Trial]], *, direct: bool) -> dict[str, str]:
    hard = [trial for is_hard, trial in trials if is_hard]
    easy = [trial for is_hard, trial in trials if not is_hard]
    counts = {
        "Delegated when it should": _share([trial.delegated for trial in hard]),
        "Answered itself when it should not": _share([not trial.delegated for trial in hard]),
        "Delegated small talk": _share([trial.delegated for trial in easy]),
        "Wrote the call as text": _share([trial.wrote_call_as_text for trial in hard + easy]),
    }
    return ({} if direct else counts) | {
        "Small talk: first reaction": _times([trial.first_reaction for trial in easy]),
        "Question: first reaction": _times([trial.first_reaction for trial in hard]),
        "Question: lead-in": _times([trial.lead_in for trial in hard]),
        "Question: agent's answer": _times(
            [trial.final_answer for trial in hard if trial.delegated or direct]
        ),
    }


def _share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def _times(seconds: list[float | None]) -> str:
    times = sorted(1000 * each for each in seconds if each is not None)
    return (
        f"{statistics.median(times):,.0f} / {times[math.ceil(0.95 * len(times)) - 1]:,.0f}" if times else "-"
    )
