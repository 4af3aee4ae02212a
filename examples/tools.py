"""Answer the function calls of every agent in a team. Start `antiphon serve` first."""

import json

from openai import OpenAI

STOCK = {"lisbon": 140, "oslo": 35}
TOOL = {
    "type": "function",
    "name": "count_stock",
    "description": "The number of chairs in a warehouse.",
    "parameters": {
        "type": "object",
        "properties": {"warehouse": {"type": "string", "enum": list(STOCK)}},
        "required": ["warehouse"],
    },
}

client = OpenAI(base_url="http://127.0.0.1:8700/v1", api_key="unused")
given = "Use two subagents, one for lisbon and one for oslo. Have each count the stock, then compare."
previous = None

while given:
    response = client.beta.responses.create(
        model="default",
        input=given,
        previous_response_id=previous,
        tools=[TOOL],
        multi_agent={"enabled": True},
        betas=["responses_multi_agent=v1"],
    )
    given, previous = [], response.id
    for item in response.output:
        if item.type == "function_call":
            count = STOCK[json.loads(item.arguments)["warehouse"]]
            print(f"[{item.agent.agent_name}] {item.arguments} -> {count}")
            given.append({"type": "function_call_output", "call_id": item.call_id, "output": str(count)})
        elif item.type == "message":
            print(f"[{item.agent.agent_name}] {item.content[0].text}")
