"""Carrying out the six actions."""

from collections.abc import Callable
from typing import Any

from antiphon.team import actions
from antiphon.team.actions import ActionError, parse
from antiphon.team.agent import Agent
from antiphon.team.records import Call, Mail, MailKind
from antiphon.team.team import Team


def perform(team: Team, call: Call) -> None:
    """Carry out an action that the team has logged. A mistake in it becomes its result."""
    try:
        _ACTIONS[call.name](team, team.tree.agents[call.agent], call)
    except ActionError as error:
        team.resolve(call, f"Error: {error}")


def _spawn(team: Team, caller: Agent, call: Call) -> None:
    spawn = parse(actions.Spawn, call.arguments)
    path = f"{caller.path}/{spawn.task_name}"
    if path in caller.children and caller.children[path].run == team.tree.run:
        raise ActionError(f"{path} already exists. Choose another task_name, or use followup_task.")
    team.resolve(call, actions.result(task_name=path))
    team.send(Mail(MailKind.TASK, caller.path, path, spawn.message))


def _send(team: Team, caller: Agent, call: Call) -> None:
    send = parse(actions.Send, call.arguments)
    target = _find(team, caller, send.target)
    team.send(Mail(MailKind.MESSAGE, caller.path, target.path, send.message))
    team.resolve(call, "")


def _follow_up(team: Team, caller: Agent, call: Call) -> None:
    send = parse(actions.Send, call.arguments)
    target = _find_subagent(team, caller, send.target)
    team.send(Mail(MailKind.TASK, caller.path, target.path, send.message))
    team.resolve(call, "")


def _wait(team: Team, caller: Agent, call: Call) -> None:
    """Only checks the arguments: the wait begins when the caller's step ends."""
    parse(actions.Wait, call.arguments)


def _interrupt(team: Team, caller: Agent, call: Call) -> None:
    target = _find_subagent(team, caller, parse(actions.Interrupt, call.arguments).target)
    previous = status_of(team, target)
    if target.has_turn:
        team.end_turn(target, MailKind.INTERRUPTION, f"{caller.path} interrupted it")
    team.resolve(call, actions.result(previous_status=previous))


def _list(team: Team, caller: Agent, call: Call) -> None:
    prefix = parse(actions.ListAgents, call.arguments).path_prefix
    within = f"{_absolute(caller, prefix)}/" if prefix else "/"
    agents = [
        {
            "agent_name": path,
            "agent_status": status_of(team, agent),
            "last_task_message": agent.task.text if agent.task else None,
        }
        for path, agent in sorted(team.tree.agents.items())
        if f"{path}/".startswith(within)
    ]
    team.resolve(call, actions.result(agents=agents))


_ACTIONS: dict[str, Callable[[Team, Agent, Call], None]] = {
    "spawn_agent": _spawn,
    "send_message": _send,
    "followup_task": _follow_up,
    "wait_agent": _wait,
    "interrupt_agent": _interrupt,
    "list_agents": _list,
}


def _absolute(caller: Agent, target: str) -> str:
    return (target if target.startswith("/") else f"{caller.path}/{target}").rstrip("/")


def _find(team: Team, caller: Agent, target: str) -> Agent:
    path = _absolute(caller, target)
    if path not in team.tree.agents:
        raise ActionError(f"there is no agent {path}. Name a child of yours, or give a path from /root.")
    if path == caller.path:
        raise ActionError(f"{path} is you.")
    return team.tree.agents[path]


def _find_subagent(team: Team, caller: Agent, target: str) -> Agent:
    agent = _find(team, caller, target)
    if agent.parent is None:
        raise ActionError("the target must be a subagent, not /root.")
    return agent


def status_of(team: Team, agent: Agent) -> str | dict[str, Any]:
    if team.is_active(agent) or agent.outcome is None:
        return "pending_init" if agent in team.slots.queue and not agent.steps else "running"
    if agent.outcome.kind is MailKind.INTERRUPTION:
        return "interrupted"
    return {"errored": agent.outcome.text} if agent.outcome.kind is MailKind.FAILURE else {"completed": None}
