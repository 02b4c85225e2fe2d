"""What a run has left open, so that the runtime can close it however the run ends."""

from collections.abc import Callable, Collection

from runfeed.core.codec import Json
from runfeed.core.events import CLOSERS, OPENERS, message_of, superseded_by

INCOMPLETE = "This call did not complete. It may or may not have taken effect."
SUBAGENT_CUT_OFF = "This sub-agent did not finish."

Span = tuple[str, str]  # the type of the event that opens it, and its id


def cut_off(closer: Json) -> Json:
    """The event that closes a span whose author never will."""
    is_subagent = closer["type"] == "SUBAGENT_FINISHED"
    return closer | {"type": "SUBAGENT_ERROR", "message": SUBAGENT_CUT_OFF} if is_subagent else closer


class Spans:
    def __init__(self, carried: Collection[str]) -> None:
        """`carried` are the tool calls of the interrupted turn that this run answers."""
        self.open: dict[Span, Json] = {}  # each with the event that would close it
        self.calls: dict[str, str | None] = dict.fromkeys(carried)  # tool call -> its message
        self.results: dict[str, str] = {}  # tool call -> the message with its result

    def observe(self, event: Json) -> None:
        kind = event["type"]
        if kind in OPENERS:
            field, closer = OPENERS[kind]
            within = {"subagentRunId": event["subagentRunId"]} if "subagentRunId" in event else {}
            self.open[kind, event[field]] = {"type": closer, field: event[field], **within}
            if kind == "TOOL_CALL_START":
                self.calls[event[field]] = message_of(event)
                self.results.pop(event[field], None)
        elif kind in CLOSERS:
            field, opener = CLOSERS[kind]
            self.open.pop((opener, event[field]), None)
        elif kind == "TOOL_CALL_RESULT":
            self.results[event["toolCallId"]] = event["messageId"]
        elif gone := set(superseded_by(event)):
            self.calls = {call: message for call, message in self.calls.items() if message not in gone}
            self.results = {call: message for call, message in self.results.items() if message not in gone}

    def fits(self, event: Json) -> bool:
        """False for an event that would open what is open, or close what is not."""
        kind = event["type"]
        if kind in OPENERS:
            return (kind, event[OPENERS[kind][0]]) not in self.open
        return kind not in CLOSERS or (CLOSERS[kind][1], event[CLOSERS[kind][0]]) in self.open

    def closers(self, agent_returned: bool) -> list[Json]:
        """A sub-agent that is still open has failed, unless the agent merely did not trouble to close it."""
        return [closer if agent_returned else cut_off(closer) for closer in reversed(self.open.values())]

    def incomplete(self, awaiting: Collection[str], new_id: Callable[[], str]) -> list[Json]:
        """An honest result for each call that has none and is not awaiting an approval."""
        result = {"role": "tool", "content": INCOMPLETE, "metadata": {"error": "incomplete"}}
        return [
            {"type": "TOOL_CALL_RESULT", "messageId": new_id(), "toolCallId": call, **result}
            for call in self.calls
            if call not in self.results and call not in awaiting
        ]
