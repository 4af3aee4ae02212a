"""The Chat backend against llama.cpp's own server, with a tiny real model."""

import json
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest

from tests.support.client import LOOKUP, answer, of_type, refused, user

pytestmark = [
    pytest.mark.model,
    pytest.mark.timeout(300),
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH"),
]


@pytest.fixture(scope="module")
def llama():
    from antiphon.backends.embedded.fetch import fetch

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = fetch("HuggingFaceTB/SmolLM2-135M-Instruct")
    command = ["llama-server", "-m", model, "--port", str(port), "-c", "2048", "-np", "1", "--log-disable"]
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None and not is_up(port):
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def is_up(port):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
    except OSError:
        return False


async def test_text_usage_and_a_schema(start, llama):
    client = await start(url=llama)
    question = "What is the capital of France?"
    response = await client.stream(question, temperature=0, max_output_tokens=20)
    assert "Paris" in answer(response)
    counted = await client.responses.input_tokens.count(model="any", input=question)
    assert counted.input_tokens == response.usage.input_tokens
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Paris"]}},
        "required": ["city"],
        "additionalProperties": False,
    }
    formatted = await client.stream(
        question, text={"format": {"type": "json_schema", "name": "n", "schema": schema}}
    )
    assert json.loads(answer(formatted)) == {"city": "Paris"}


async def test_a_constrained_call(start, llama):
    client = await start('profile = "constrained"', url=llama)
    tool = LOOKUP | {
        "parameters": {"type": "object", "properties": {"key": {"enum": ["k"]}}, "required": ["key"]}
    }
    response = await client.stream(tools=[tool], tool_choice="required", temperature=0)
    assert [item.arguments for item in of_type(response, "function_call")] == ['{"key":"k"}']


async def test_its_overflow_is_recognised_and_compacted(start, llama):
    client = await start(url=llama)
    history = [user("Count."), {"role": "assistant", "content": "7 " * 1500}, user("Say hello.")]
    with refused(code="context_length_exceeded"):
        await client.create(history)
    response = await client.stream(history, truncation="auto", max_output_tokens=10, temperature=0)
    assert (len(of_type(response, "compaction")), response.error) == (1, None)
