"""No turn makes the later ones fail.

A provider may refuse a request for something in its history: it is too long, a filter objects to it, or it holds
reasoning that the server will not take back. The wording of a refusal cannot be relied on to say which. So a refused
request is followed by a few smaller ones, each of which removes one possible cause. The first that is accepted gives
the answer, and its window is kept. The last has no history at all, so if that is refused, the cause is in this turn.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from runfeed.agents.transcript import NO_ANSWER
from runfeed.agents.window import Conversation, Window
from runfeed.core.codec import Json
from runfeed.errors import AgentError
from runfeed.models.base import Message, ModelError

REFUSALS = ("model_refused", "model_filtered", "context_overflow")
# Whatever the words with them seem to say, which may quote a prompt. Firewalls answer 403 to text that they dislike.
REFUSAL_STATUSES = (400, 403, 413, 422)
# These mostly mean an outage, which no smaller request would get round. They are suspect the second time in a row.
SUSPECT_IF_REPEATED = (
    "model_unavailable",
    "model_rate_limited",
    "model_cut_off",
    "model_protocol",
    "model_empty",
    "model_malformed",
    "model_length",
)
BUSY_STATUSES = (503, 529)


class Candidates:
    """The requests to try for one answer. `window` and `messages` are those of the present one."""

    def __init__(self, conversation: Conversation, window: Window) -> None:
        self._conversation = conversation
        self._prompts = {m.get("id"): m.get("metadata") or {} for m in conversation.stored if m.get("role") == "user"}
        # A filter may speak only after the answer has begun, when it is too late to ask again.
        filtered = [id for id in self._past_ids(window) if self._error_of(id) == "model_filtered"]
        self.window = conversation.trimmed(window.leaving_out(filtered))
        self.messages = conversation.messages(self.window)
        self._tried = [self.messages]
        self._smaller: Iterator[Window] | None = None

    @property
    def is_first(self) -> bool:
        return len(self._tried) == 1

    @property
    def follows_filtered_turn(self) -> bool:
        """Then the filter may object to an older turn, and the start of an answer does not prove that it was taken."""
        return any(self._error_of(id) == "model_filtered" for id in list(self._prompts)[-2:-1])

    @property
    def digest(self) -> str:
        return self._conversation.digest(self.messages)

    def advance(self, error: AgentError) -> bool:
        """Moves on to a smaller request, if there is one that might not fail as the present one did."""
        if not self._may_come_from_history(error):
            return False
        self._smaller = self._smaller or self._smaller_windows(self.window, error.code)
        for window in self._smaller:
            messages = self._conversation.messages(window)
            if messages not in self._tried and (_has_history(self.messages) or not _has_history(messages)):
                self.window, self.messages = window, messages
                self._tried.append(messages)
                return True
        return False

    def _may_come_from_history(self, error: AgentError) -> bool:
        status = error.report.status if isinstance(error, ModelError) and error.report else None
        if error.code in REFUSALS or status in REFUSAL_STATUSES:
            return True
        previous = list(self._prompts)[-2:-1]
        # If the run that answered a turn's approvals failed, its error is not in an agent's history.
        repeated = any(self._error_of(id) == error.code or self._was_left_unanswered(id) for id in previous)
        return repeated and error.code in SUSPECT_IF_REPEATED and status not in BUSY_STATUSES

    def _smaller_windows(self, window: Window, code: str) -> Iterator[Window]:
        conversation = self._conversation
        if code == "context_overflow":
            yield from (conversation.divided(window, divisor) for divisor in (2, 4, 8, 32))
            yield conversation.divided(conversation.without_history(window), 32)
            return
        if code != "model_filtered":
            refuses = "" if window.refuses_echo == conversation.model else conversation.model
            yield window.model_copy(update={"refuses_echo": refuses})
        # What came before these was in a request that the provider took.
        past = conversation.turns(window)[-2::-1]
        unfinished = [turn[0].stored_id for turn in takewhile(self._is_unfinished, past)]
        yield (window := window.leaving_out(unfinished))
        # The oldest turns go before the newest does, or an overflow would be taken for a fault of the newest.
        yield conversation.divided(window, 2)
        yield window.leaving_out([turn[0].stored_id for turn in past[: len(unfinished) + 1]])
        yield conversation.divided(window, 8)
        yield conversation.divided(conversation.without_history(window), 8)

    def _past_ids(self, window: Window) -> list[str]:
        return [turn[0].stored_id for turn in self._conversation.turns(window)[:-1]]

    def _error_of(self, prompt_id: str | None) -> str | None:
        error: Json = self._prompts.get(prompt_id, {}).get("error") or {}
        return error.get("code")

    def _is_unfinished(self, turn: Sequence[Message]) -> bool:
        return turn[-1] is NO_ANSWER or self._error_of(turn[0].stored_id) is not None

    def _was_left_unanswered(self, prompt_id: str | None) -> bool:
        turns = self._conversation.turns(self.window)[-2:-1]
        return self._prompts[prompt_id].get("state") == "interrupted" and any(map(self._is_unfinished, turns))


def _has_history(messages: Sequence[Message]) -> bool:
    return sum(message.role == "user" for message in messages) > 1
