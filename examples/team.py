"""Stream a team's work. Start `antiphon serve` first."""

from openai import OpenAI

client = OpenAI(base_url="http://127.0.0.1:8700/v1", api_key="unused")

stream = client.beta.responses.create(
    model="default",
    input="Use two subagents, one to argue for tea and one for coffee. Then give a short verdict.",
    multi_agent={"enabled": True},
    betas=["responses_multi_agent=v1"],
    stream=True,
)
for event in stream:
    if event.type == "response.output_item.done" and event.item.type == "message":
        print(f"[{event.item.agent.agent_name}] {event.item.content[0].text}\n")
