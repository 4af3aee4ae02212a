"""The bound on active subagent turns."""

from collections import OrderedDict

from antiphon.team.agent import Agent


class Slots:
    """A set of holders and a first-in, first-out queue. Both operations can be repeated harmlessly."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.holders: set[Agent] = set()
        self.queue: OrderedDict[Agent, None] = OrderedDict()

    def acquire(self, agent: Agent) -> bool:
        """Return whether `agent` holds a slot. If it does not, it is now in the queue."""
        if agent in self.holders:
            return True
        if len(self.holders) < self.count:
            self.holders.add(agent)
            return True
        self.queue[agent] = None
        return False

    def release(self, agent: Agent) -> Agent | None:
        """Give up a slot or a place in the queue. Return the agent that the slot passed to, if any."""
        self.queue.pop(agent, None)
        if agent not in self.holders:
            return None
        self.holders.remove(agent)
        if not self.queue:
            return None
        successor, _ = self.queue.popitem(last=False)
        self.holders.add(successor)
        return successor
