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

BAD_ARGUMENTS = "the arguments are not a valid JSON object of the right form"
NO_SUCH_TOOL = "there is no such tool"
DROPPED_CALL = "Your call to {tool} was not run, nor any after it: {reason}."

JSON_OBJECT = "The final answer to the user must be a JSON object."
JSON_SCHEMA = "The final answer to the user must be JSON that follows this schema: {schema}"
FORMAT_ANSWER = "Write that answer again, as the required JSON and nothing else."
VERBOSITY = {"low": "Keep answers brief.", "high": "Give thorough, detailed answers."}

DENIED = "The user did not approve this call."
OUTCOME_UNKNOWN = "outcome unknown: the call was cut off, and may or may not have taken effect"
LISTING_CUT_OFF = "the listing was cut off"
NO_CALLS_LEFT = "this response may make no more calls to the server's tools"
FREE_TEXT = "Put the whole input, as raw text, in `input`."
GRAMMAR = "It must match this {syntax} grammar:\n{definition}"
WEB_SEARCH = "Search the web."

SUMMARIZE = (
    "Your context is about to be cleared. Write the notes that you will need to go on: what is done, the "
    "facts, figures and names found, decisions, and what remains. Reply with the notes only."
)
SUMMARIZE_PART = (
    "An agent's context is about to be cleared. Merge the next part of its log into its notes. Keep what its "
    "task needs: what is done, facts, figures, names and decisions. Reply with the new notes only.\n\n"
    "Task:\n{task}\n\nNotes so far:\n{notes}\n\nLog:\n{part}"
)
NOTES = "Your context was cleared to make room. These are your notes on all that happened so far:\n{notes}"
SUBAGENTS = "Your subagents, which you need not start again:"
TASK_FOLLOWS = "Your current task is repeated next. Go on from where your notes end."

_MAIL = {
    MailKind.TASK: "You are agent {agent}. Do only this task from {author}, then reply with the result:\n",
    MailKind.MESSAGE: "Message from {author}:\n",
    MailKind.ANSWER: "Answer from {author}:\n",
    MailKind.FAILURE: "{author} failed: ",
    MailKind.INTERRUPTION: "{author} was stopped before it finished: ",
}


def render(mail: Mail) -> str:
    return _MAIL[mail.kind].format(agent=mail.agent, author=mail.author) + (mail.text or "(empty)")
