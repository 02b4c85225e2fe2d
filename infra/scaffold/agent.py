"""Your agent. `runfeed dev` runs it, and reloads it when you save."""

from runfeed import ChatAgent, tool


@tool(idempotent=True)
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


# The model comes from RUNFEED_MODEL. The default, `demo`, is a script that calls a tool when a prompt names it.
agent = ChatAgent(tools=[count_words])
