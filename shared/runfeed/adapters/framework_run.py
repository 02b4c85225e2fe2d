"""What the framework adapters share: the conversation to hand over, and the events that come back."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Self

from runfeed.agents.budget import TOKEN_BYTES
from runfeed.agents.fallback import Candidates
from runfeed.agents.recall import recall
from runfeed.agents.reply import Reply
from runfeed.agents.results import denials, result_event, tool_message
from runfeed.agents.window import Conversation, Window
from runfeed.core.codec import Json
from runfeed.models.base import Finish, Message, ModelError
from runfeed.models.failures import log_failure
from runfeed.runtime.context import Context

# The framework builds each request, so nothing is known of what came before an answer. A signature that covers that
# can never be shown to be valid, and is not sent again.
UNKNOWN_PREFIX = "unknown"


class FrameworkRun:
    """One run of a framework's agent. If a request is refused, the agent goes on from a smaller history."""

    def __init__(self, ctx: Context, model: str, stored: list[Json], window: Window) -> None:
        self.ctx, self._model = ctx, model
        self._stored, self._window = stored, window
        self._candidates: Candidates | None = None
        self._reply: Reply | None = None
        # From the framework's ids, which may repeat within a session, to those of the events.
        self.open_calls: dict[str, str] = {}

    @classmethod
    async def begin(cls, ctx: Context, model: str) -> Self:
        """`model` tells this agent's model from any other that may have answered in the session."""
        return cls(ctx, model, *await recall(ctx, ctx.settings.context_tokens * TOKEN_BYTES))

    async def drive(self, run: Callable[[list[Message]], Awaitable[None]]) -> None:
        """`run` is given a conversation that ends with a prompt, with tool results, or with the `open_calls`."""
        answered = self._awaiting_answers() if self.ctx.resume else None
        if self.ctx.text.strip() or not self.ctx.resume:
            self._stored.append({"id": self.ctx.run_id, "role": "user", "content": self.ctx.text})
        conversation = answered or self._current().messages
        while True:
            try:
                return await run(conversation)
            except ModelError as error:
                log_failure(error, self._model)
                reply, self._reply = self._reply, None
                if reply is None or reply.begun or not self._current().advance(error):
                    if reply:
                        reply.close(error)
                    raise
                reply.abandon()
                conversation = self._current().messages

    def begin_reply(self) -> Reply:
        candidates = self._candidates
        window, hold = (candidates.window, candidates.follows_filtered_turn) if candidates else (self._window, False)
        self._reply = Reply(self.ctx, self._model, window, UNKNOWN_PREFIX, hold)
        return self._reply

    def end_reply(self, reply: Reply, finish: Finish, model: str | None) -> None:
        """`finish.call_echoes` has the framework's id for each call."""
        # Those ids are not stored: the framework would not notice if a new call repeated one from the history.
        reply.take(replace(finish, call_echoes={}))
        if any(finish.usage.values()):
            self.ctx.add_usage({**finish.usage, **({"model": model} if model else {})})
        if reply.error:
            raise reply.error
        self._stored.append(reply.close())
        self.open_calls |= {echo["id"]: reply.call_id(number) for number, echo in finish.call_echoes.items()}
        self._window = self._candidates.window if self._candidates else self._window
        self._candidates = self._reply = None

    def report(self, framework_id: str, content: str, error: str | None) -> None:
        if call_id := self.open_calls.pop(framework_id, None):
            self.ctx.emit(event := result_event(self.ctx, call_id, content, error))
            self._stored.append(tool_message(event))

    def _conversation(self) -> Conversation:
        return Conversation(list(self._stored), self._model, "", self.ctx.settings.context_tokens * TOKEN_BYTES)

    def _current(self) -> Candidates:
        self._candidates = self._candidates or Candidates(self._conversation(), self._window)
        return self._candidates

    def _awaiting_answers(self) -> list[Message]:
        conversation = self._conversation()
        *earlier, last = conversation.messages(self._window)
        # The calls stay whole, since an approved one must run with exactly its stored arguments.
        calls = conversation.turns(self._window)[-1][-1].calls
        self.open_calls = {call.id: call.stored_id for call in calls if call.stored_id in denials(self.ctx)}
        return [*earlier, replace(last, calls=calls)]
