"""`antiphon run` and `antiphon serve`."""

import asyncio
import json
import os
import pty
import re
import signal
from contextlib import suppress

import pytest

from tests.support.backend import WAIT_ALL, call, hang, refuse, spawn, until
from tests.support.client import LOOKUP, answer, outputs, team
from tests.support.command import antiphon, launched, served

HOSTILE = "\x1b]0;owned\x07[bold]Apples."


@pytest.fixture
def run(backend):
    return lambda *arguments, **more: antiphon("run", *arguments, "--backend", backend.url, **more)


async def test_run_prints_the_answer_and_logs_the_mail(run, backend):
    backend.script = {"root": [[spawn("a", "Name a fruit."), WAIT_ALL], HOSTILE], "a": [HOSTILE]}
    status, out, err = await run("Go.")
    assert (status, out) == (0, "\\x1b]0;owned\\x07[bold]Apples.\n")
    assert "/root -> /root/a: Name a fruit." in err
    assert "/root/a -> /root: \\x1b]0;owned" in err


async def test_run_reads_stdin_and_files(run, backend, tmp_path):
    backend.script = {"root": ["Done."]}
    (tmp_path / "notes.txt").write_bytes("\ufeffcafé\r\nau lait\r\n".encode())
    _, out, _ = await run("--json", "--file", tmp_path / "notes.txt", stdin=b"Sum it up.\n")
    assert json.loads(out)["status"] == "completed"
    assert backend.turns[0].last == f'Sum it up.\n<file name="{tmp_path}/notes.txt">\ncafé\nau lait\n</file>'


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        ([], b" ", "There is no task"),
        ([], "Go.".encode("utf-16"), "stdin is not UTF-8"),
        (["Go.", "--file", "missing.txt"], b"", "Cannot read missing.txt"),
    ],
)
async def test_run_refuses_bad_input(run, arguments, stdin, complaint):
    status, out, err = await run(*arguments, stdin=stdin)
    assert (status, out) == (2, "")
    assert complaint in err


async def test_run_reports_a_failed_backend(run, backend):
    backend.script = refuse(401)
    status, out, err = await run("Go.")
    assert (status, out) == (1, "")
    assert backend.url in err


async def test_a_terminal_shows_a_tree_until_ctrl_c(backend):
    backend.script = {"root": [[spawn("slow"), WAIT_ALL]], "slow": [[HOSTILE, hang]]}
    screen, terminal = pty.openpty()
    shown = bytearray()
    os.set_blocking(screen, False)

    def has_tree():
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 2**16))
        return b"Apples." in shown

    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    async with launched("run", "Go.", "--backend", backend.url, stderr=terminal, env=environment) as process:
        await until(has_tree)()
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    has_tree()
    os.close(screen)
    os.close(terminal)
    assert b"working" in shown
    assert b"\x1b]0;" not in shown
    assert b"Traceback" not in shown
    await until(lambda: backend.open == 0)()


@pytest.mark.parametrize("store", [True, False])
async def test_a_paused_team_goes_on_after_a_kill(backend, store):
    backend.script = {"root": [[spawn("a"), WAIT_ALL], "Done."], "a": [call("lookup", key="k"), "A."]}
    async with served("--backend", backend.url) as client:
        paused = await client.team(tools=[LOOKUP], store=store)
    history = {"previous_response_id": paused.id} if store else {}
    replay = [] if store else [{"role": "user", "content": "Go."}, *paused.output]
    async with served("--backend", backend.url) as client:
        response = await client.create(replay + outputs(paused), tools=[LOOKUP], **team(), **history)
        client.process.terminate()
        assert await asyncio.wait_for(client.process.wait(), 10) == 0
    assert answer(response) == "Done."


async def test_serve_refuses_other_machines_without_keys(backend):
    status, _, err = await antiphon("serve", "--host", "0.0.0.0", "--backend", backend.url)
    assert status == 2
    assert "without a key" in err


async def test_probe_tells_models_apart(backend, tmp_path):
    replies = {
        "good": ["One moment.", call("specialist", input="Q")],
        "leaky": '{"input": "Q"}',
        "proud": "Ten.",
    }
    backend.script = lambda turn: (
        replies[turn.body["model"]] if "tools" in turn.body and "?" in turn.last else "Hi."
    )
    (tmp_path / "cases.toml").write_text('delegate = ["Limit?", "Price?"]\nanswer = ["Hello."]')
    models = [word for name in replies for word in ("--model", name)]
    status, out, _ = await antiphon(
        "probe", "--backend", backend.url, "--cases", tmp_path / "cases.toml", *models
    )
    counts = [re.findall(r"(\d) of \d", line) for line in out.splitlines() if " of " in line]
    assert (status, ["".join(row) for row in counts]) == (0, ["220", "002", "000", "020"])
