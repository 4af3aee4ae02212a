"""Prints the CPU, in ms, of a team in `openai-agents`, with agents as tools. The prompt is on stdin."""

import asyncio
import sys
import time

import agents
import openai

RUNS = 16


async def main(prompt: str) -> None:
    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel(
        "scripted", openai.AsyncOpenAI(base_url=f"{sys.argv[1]}/v1", api_key="none")
    )
    worker = agents.Agent("worker", model=model).as_tool("worker", "Does a part.", on_stream=lambda _: None)
    lead = agents.Agent("lead", model=model, tools=[worker])

    async def run() -> None:
        result = agents.Runner.run_streamed(lead, prompt)
        async for _ in result.stream_events():
            pass
        assert result.final_output

    await run()
    before = time.process_time()
    await asyncio.gather(*(run() for _ in range(RUNS)))
    print((time.process_time() - before) * 1000 / RUNS)


asyncio.run(main(sys.stdin.read()))
