"""The embedded model. The tests marked `model` download and run real ones."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.client import answer, of_type, team
from tests.support.command import antiphon, served

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("llama3", "neither a GGUF file nor a hub repository"), (__file__, "The embedded model cannot start")],
)
async def test_what_is_no_model_is_refused(name, complaint):
    status, _, err = await antiphon("run", "Go.", "--model", name)
    assert status == 1
    assert complaint in err


@pytest.mark.model
@pytest.mark.timeout(600)
async def test_the_default_model_leads_a_team():
    task = "Use two subagents, one to argue for tea and one for coffee. Then give a short verdict."
    async with served() as client:
        response = await client.stream(task, **team(), temperature=0)
    authors = {mail.author for mail in of_type(response, "agent_message", "/root")}
    assert len(authors) >= 2
    assert {"tea", "coffee"} <= {word.strip(".,:'").lower() for word in answer(response).split()}
    assert all(response.usage.by_agent[author]["cached_tokens"] > 100 for author in authors)


@pytest.mark.model
@pytest.mark.timeout(300)
@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs /proc to find the model's process")
async def test_a_dead_model_is_started_again():
    async with served("--model", TINY) as client:
        server = client.process.pid
        (child,) = Path(f"/proc/{server}/task/{server}/children").read_text().split()  # noqa: ASYNC240
        os.kill(int(child), signal.SIGKILL)
        response = await client.stream("What is the capital of France?", temperature=0, max_output_tokens=30)
    assert "Paris" in answer(response)
