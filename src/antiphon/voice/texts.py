"""What the server itself says to front models."""

INSTRUCTIONS = (
    "You are talking with someone by voice. Answer in their language, in one or two short, plain sentences. "
    "Handle small talk yourself. If a tool covers the question, say a few words to show that you are looking "
    "into it, and call the tool in the same reply."
)
ASK_AGENT = "Ask the specialist {name}."
AGENT_INPUT = "The whole question, clear without the conversation."
NO_RESULT_YET = "No result yet. It will be told to the user when it comes, so do not call again."
AGENT_FAILED = "The call failed: {reason} Tell the user that you could not get the answer."
RESULTS_CAME = "[The result from {names} has now come, and is shown above. Tell the user, briefly.]"
INTERRUPTED = "[The user interrupted your last reply, and heard none of it beyond what is shown.]"
INTERIM = (
    "The user is waiting for an answer. In their language, say one short sentence that asks for a moment."
)
INTERIM_TEXT = "One moment."
OPENING = "[The user has just connected, and has said nothing yet.]"
