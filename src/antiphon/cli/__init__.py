"""The `antiphon` command. Each command imports its machinery when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="OpenAI's multi-agent Responses API, self-hosted, for any model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Backend = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible base URL. Its key goes in ANTIPHON_BACKEND_KEY."),
]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The model to use. With no backend: a GGUF path or a hub repository."),
]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A TOML config file.")]
Database = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="ANTIPHON_DB",
        help="A SQLite file or postgresql:// URL. Default: in ANTIPHON_HOME.",
    ),
]


@app.command()
def run(
    task: Annotated[
        str | None, typer.Argument(metavar="TASK", help="What to do. Default: read stdin.")
    ] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", "-f", metavar="FILE", help="A text or image file to attach; - is stdin."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole response as JSON.")] = False,
    backend: Backend = None,
    model: Model = None,
    config: ConfigFile = None,
    db: Database = None,
) -> None:
    """Run a team on a task. The agent tree goes to stderr, the answer to stdout."""
    from antiphon.cli.launch import launch
    from antiphon.cli.run import run_task

    launch(
        lambda settings: run_task(settings, db, task, files or [], as_json=as_json), config, backend, model
    )


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8700,
    backend: Backend = None,
    model: Model = None,
    config: ConfigFile = None,
    db: Database = None,
) -> None:
    """Run the server."""
    from antiphon.cli.launch import launch
    from antiphon.cli.serve import serve_until_stopped

    launch(lambda settings: serve_until_stopped(settings, db, host, port), config, backend, model)


@app.command()
def probe(
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME", help="A front model to try. Repeat it to compare."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The agent to delegate to. Default: the config's first."),
    ] = None,
    cases: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own questions, in TOML.")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="How often each question is asked.")] = 1,
    backend: Backend = None,
    config: ConfigFile = None,
) -> None:
    """Compare front models for voice: what they delegate, and how fast they react."""
    from antiphon.cli.launch import launch
    from antiphon.cli.probe import probe

    first = models[0] if models else None
    launch(lambda settings: probe(settings, models or [], agent, cases, rounds), config, backend, first)


@app.command()
def show(
    response_id: Annotated[str, typer.Argument(metavar="RESPONSE_ID")],
    config: ConfigFile = None,
    db: Database = None,
) -> None:
    """Print a stored run's agent tree and transcripts."""
    from antiphon.cli.launch import launch
    from antiphon.cli.show import show

    launch(lambda settings: show(settings, db, response_id), config, None, None)
