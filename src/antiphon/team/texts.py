"""What the server itself says to models. Every agent pays for these words on every call."""

from antiphon.team.records import Mail, MailKind

INSTRUCTIONS = (
    "You work in a team of agents led by /root, which answers the user. You are /root unless a later "
    "message names you otherwise. When a job has independent parts, spawn one agent for each, wait, then "
    "combine their answers. Do small jobs yourself. Mail from other agents arrives as user messages."
)

BUDGET_STOP = "the team used up its budget of model calls"
BUDGET_ANSWER = (
    "The budget of model calls is used up, and no tool can be called. Answer now from what you have, and "
    "say that the work was cut short."
)
CUT_ANSWER = "\n[This answer was cut off.]"

FILLER = "Go on."
"""The assistant's line between two user messages, for templates that want the roles to alternate."""
NUDGE = "Continue."
"""The user's line between two assistant messages."""
IMAGES_FROM = "Images from {tool}:"

BAD_ARGUMENTS = "the arguments are not a valid JSON object"
NO_SUCH_TOOL = "there is no such tool"
DROPPED_CALL = "Your call to {tool} was not run, nor any after it: {reason}."

JSON_OBJECT = "The final answer to the user must be a JSON object."
JSON_SCHEMA = "The final answer to the user must be JSON that follows this schema: {schema}"
FORMAT_ANSWER = "Write that answer again, as the required JSON and nothing else."
VERBOSITY = {"low": "Keep answers brief.", "high": "Give thorough, detailed answers."}

_MAIL = {
    MailKind.TASK: "You are agent {agent}. Do only this task from {author}, then reply with the result:\n",
    MailKind.MESSAGE: "Message from {author}:\n",
    MailKind.ANSWER: "Answer from {author}:\n",
    MailKind.FAILURE: "{author} failed: ",
    MailKind.INTERRUPTION: "{author} was stopped before it finished: ",
}


def render(mail: Mail) -> str:
    return _MAIL[mail.kind].format(agent=mail.agent, author=mail.author) + (mail.text or "(empty)")
