"""`antiphon show`."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text
from rich.tree import Tree

from antiphon.cli.terminal import one_line, printable
from antiphon.config import Config
from antiphon.console.story import Story
from antiphon.engine import Engine
from antiphon.wire.errors import not_found

_FROM = ("task", "message", "answer", "failure", "interruption")


async def show(config: Config, database_url: str | None, response_id: str) -> None:
    """Whoever can read the database is the operator, and sees every tenant's runs."""
    async with Engine.open(config, database_url) as engine:
        tenant = await engine.responses.owner(response_id)
        if tenant is None:
            raise not_found("Response", response_id, "response_id")
        story = await Story.load(engine, tenant, response_id)
    console, run, transcripts = Console(), story.overview(), story.transcripts()
    tree = Tree(
        Text(one_line(f"{run['id']} {run['status']} in {run['ms'] / 1000:.1f} s on {run['model']}", 300))
    )
    branches = {"": tree}
    for agent in run["agents"]:
        parent, _, name = agent["path"].rpartition("/")
        used = agent["tokens"]
        figures = f"{used.input_tokens:,} in ({used.cached_tokens:,} cached), {used.output_tokens:,} out"
        label = Text.assemble((one_line(name, 80), "bold"), f" {agent['state']} ", (figures, "dim"))
        branches[agent["path"]] = branches.get(parent, tree).add(label)
    console.print(tree)
    if run["error"]:
        console.print(Text(printable(run["error"]), "red"))
    for agent in run["agents"]:
        console.print()
        console.rule(Text(one_line(agent["path"], 300)), align="left")
        for line in transcripts[agent["path"]]:
            heading = f"{line.kind} {'from ' * (line.kind in _FROM)}{line.label}"
            _print_entry(console, heading, line.text)
            if line.result is not None:
                _print_entry(console, "result", line.result)


def _print_entry(console: Console, heading: str, text: str) -> None:
    console.print(Text(one_line(heading, 300), "cyan"))
    console.print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))
