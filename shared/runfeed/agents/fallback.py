"""No turn makes the later ones fail.

A provider may refuse a request for something in its history: it is too long, a filter objects to it, or it holds
reasoning that the server will not take back. The wording of a refusal cannot be relied on to say which. So a refused
request is followed by a few smaller ones, each of which removes one possible cause. The first that is accepted gives
the answer, and its window is kept. The last has no history at all, so if that is refused, the cause is in this turn.

Other failures mostly mean an outage, but can have the same causes. A smaller request that succeeds after one of those
proves little, since the outage may just have ended. So the next request tries the fuller window once more.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from runfeed.agents.transcript import NO_ANSWER
from runfeed.agents.window import Conversation, Window
from runfeed.core.codec import Json
from runfeed.errors import AgentError
from runfeed.models.base import Message, ModelError

REFUSALS = ("model_refused", "model_filtered", "context_overflow")
# Whatever the words with them seem to say, since those may quote a prompt.
REFUSAL_STATUSES = (400, 413, 422)
# A firewall's answer to text that it dislikes, and a server's to reasoning that it no longer knows.
SUSPECT_STATUSES = (403, 404)
# After these, each further request is costly or unwelcome.
BUSY = ("model_rate_limited", "model_timeout", "model_quota")
BUSY_STATUSES = (503, 529)
# In place of an error code: the turn went on in a run that answered approvals, whose end is not in an agent's history.
UNSEEN = "unseen"


class Candidates:
    """The requests to try for one answer. `window` and `messages` are those of the present one."""

    def __init__(self, conversation: Conversation, window: Window) -> None:
        self._conversation = conversation
        self._errors = _errors_by_turn(conversation.stored)
        self._unconfirmed = window.model_copy(update={"fuller": None}) if window.fuller else None
        self.window = self._first = self._prepared(window.fuller or window)
        self.messages = conversation.messages(self.window)
        self._tried = [self.messages]
        self._smaller: Iterator[Window] | None = None

    @property
    def is_first(self) -> bool:
        return len(self._tried) == 1

    @property
    def follows_filtered_turn(self) -> bool:
        """Then the filter may object to an older turn, and the start of an answer does not prove that it was taken."""
        return any(self._errors.get(turn[0].stored_id) == "model_filtered" for turn in self._past(self._first)[:1])

    @property
    def digest(self) -> str:
        return self._conversation.digest(self.messages)

    def advance(self, error: AgentError) -> bool:
        """Moves on to a smaller request, if there is one that might not fail as the present one did."""
        if not self._may_come_from_history(error):
            return False
        self._smaller = self._smaller or self._smaller_windows(error)
        for window in self._smaller:
            messages = self._conversation.messages(window)
            if messages not in self._tried and (_has_history(self.messages) or not _has_history(messages)):
                self.window, self.messages = window, messages
                self._tried.append(messages)
                return True
        return False

    def _prepared(self, window: Window) -> Window:
        """A filter may speak only after the answer has begun, so a turn that it stopped is never sent again."""
        past = [turn[0].stored_id for turn in self._past(window)]
        filtered = [id for id in past if self._errors.get(id) == "model_filtered"]
        return self._conversation.trimmed(window.leaving_out(filtered))

    def _may_come_from_history(self, error: AgentError) -> bool:
        if _is_refusal(error) or _status(error) in SUSPECT_STATUSES:
            return True
        if not error.code.startswith("model_") or error.code in ("model_auth", "model_unreachable"):
            return False
        if self._unconfirmed:
            return True
        failed_last = (turn for turn in self._past(self._first)[:1] if _is_unfinished(turn, self._errors))
        return any(self._errors.get(turn[0].stored_id) in (error.code, UNSEEN) for turn in failed_last)

    def _smaller_windows(self, error: AgentError) -> Iterator[Window]:
        if self._unconfirmed:
            yield self._prepared(self._unconfirmed)
        for window in self._without_each_cause(self._first, error):
            yield window if _is_refusal(error) else window.model_copy(update={"fuller": self._first})

    def _without_each_cause(self, window: Window, error: AgentError) -> Iterator[Window]:
        conversation, past = self._conversation, self._past(window)
        is_busy = not _is_refusal(error) and (error.code in BUSY or _status(error) in BUSY_STATUSES)
        if error.code == "context_overflow":
            yield from (conversation.divided(window, divisor) for divisor in (2, 4, 8, 32))
            yield conversation.divided(conversation.without_history(window), 32)
            return
        if error.code != "model_filtered" and not is_busy:
            refuses = "" if window.refuses_echo == conversation.model else conversation.model
            yield window.model_copy(update={"refuses_echo": refuses})
        # What came before these was in a request that the provider took.
        unfinished = [turn[0].stored_id for turn in takewhile(lambda turn: _is_unfinished(turn, self._errors), past)]
        yield (window := window.leaving_out(unfinished))
        # The oldest turns go before the newest does, or an overflow would be taken for a fault of the newest.
        yield conversation.divided(window, 2)
        if not is_busy:
            yield window.leaving_out([turn[0].stored_id for turn in past[: len(unfinished) + 1]])
            yield conversation.divided(window, 8)
        yield conversation.divided(conversation.without_history(window), 8)

    def _past(self, window: Window) -> list[list[Message]]:
        """Newest first."""
        return self._conversation.turns(window)[-2::-1]


def _errors_by_turn(stored: Sequence[Json]) -> dict[str, str]:
    errors, turn = {}, ""
    for message in stored:
        run, private = message.get("run", {}), message.get("private")
        if message.get("role") == "user":
            turn = message.get("id", "")
        if "error" in run or run.get("state") == "interrupted":
            errors[turn] = run["error"]["code"] if "error" in run else UNSEEN
        elif isinstance(private, dict) and "modelError" in private:
            errors[turn] = private["modelError"]
    return errors


def _is_unfinished(turn: Sequence[Message], errors: dict[str, str]) -> bool:
    return turn[-1] is NO_ANSWER or errors.get(turn[0].stored_id, UNSEEN) != UNSEEN


def _is_refusal(error: AgentError) -> bool:
    return error.code in REFUSALS or _status(error) in REFUSAL_STATUSES


def _status(error: AgentError) -> int | None:
    return error.report.status if isinstance(error, ModelError) and error.report else None


def _has_history(messages: Sequence[Message]) -> bool:
    return sum(message.role == "user" for message in messages) > 1
