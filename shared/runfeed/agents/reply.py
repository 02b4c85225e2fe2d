"""Streams one answer of a model as AG-UI events, and gathers it into an assistant message."""

import secrets
from typing import TYPE_CHECKING, Any

from runfeed.agents.window import Window
from runfeed.core.codec import Json
from runfeed.errors import AgentError
from runfeed.models.base import CallDelta, Finish, ModelError, Piece, Reasoning, Source, Text

if TYPE_CHECKING:
    from runfeed.runtime.context import Context

CUT_SHORT = {
    "length": ("model_length", "The answer reached the model's length limit and was cut off."),
    "filtered": ("model_filtered", "The provider's content filter stopped the answer."),
}
# Longer than the notices that filters send in place of an answer.
HELD_CHARACTERS = 1000


class Reply:
    def __init__(self, ctx: "Context", model: str, window: Window, prefix: str, hold: bool = False) -> None:
        """`window` and the digest `prefix` are those of the request. With `hold`, text is at first kept back."""
        self._ctx, self._model, self._prefix = ctx, model, prefix
        self._private: Json = {"modelWindow": window.model_dump(exclude_defaults=True)}
        self._id = ctx.new_id()
        self._held: str | None = "" if hold else None
        self._text: list[str] = []
        self._calls: dict[int, tuple[str, str, list[str]]] = {}
        self._sources: list[Source] = []
        self._thought: str | None = None
        self.finish = Finish()

    @property
    def begun(self) -> bool:
        """Whether the user has seen any of it, apart from reasoning."""
        return bool(self._text or self._calls)

    @property
    def error(self) -> AgentError | None:
        return ModelError(*CUT_SHORT[self.finish.reason]) if self.finish.reason in CUT_SHORT else None

    def call_id(self, number: int) -> str:
        return self._calls[number][0]

    def take(self, piece: Piece) -> None:
        match piece:
            case Text(delta) if self._held is not None:
                self._held += delta
                if len(self._held) > HELD_CHARACTERS:
                    self._release()
            case Text(delta) if delta:
                self._take_text(delta)
            case Reasoning(delta) if delta:
                if self._thought is None:
                    self._thought = self._ctx.new_id()
                    self._emit("REASONING_START", messageId=self._thought)
                    self._emit("REASONING_MESSAGE_START", messageId=self._thought, role="reasoning")
                self._emit("REASONING_MESSAGE_CONTENT", messageId=self._thought, delta=delta)
            case CallDelta():
                self._release()
                self._take_call(piece)
            case Source(url, title) if url or title:
                self._sources.append(piece)
            case Finish():
                self.finish = piece

    def abandon(self) -> None:
        """For an answer that has not begun, when another will be asked for."""
        self._end_thought()

    def close(self, error: AgentError | None = None) -> Json:
        """Ends the message, and returns it as the history will have it."""
        self._release()
        self._end_thought()
        if self._text:
            sources = [{name: value for name, value in vars(source).items() if value} for source in self._sources]
            self._emit("TEXT_MESSAGE_END", messageId=self._id, metadata={"sources": sources} if sources else None)
        for id, _, _ in self._calls.values():
            self._emit("TOOL_CALL_END", toolCallId=id)
        message: Json = {"id": self._id, "role": "assistant", "content": "".join(self._text)}
        if self._calls:
            message["toolCalls"] = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": "".join(parts)}}
                for id, name, parts in self._calls.values()
            ]
            echoes = {id: self.finish.call_echoes.get(number, {}) for number, (id, _, _) in self._calls.items()}
            self._private |= {"model": self._model, "echo": self.finish.echo, "calls": echoes}
            if self.finish.signs_prefix:
                self._private["signedPrefix"] = self._prefix
        if error:
            self._private["modelError"] = error.code
        if self._calls or (error and self._text):
            self._ctx.keep(self._id, self._private)
        return {**message, "private": self._private}

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            self._take_text(held)

    def _begin(self) -> None:
        """The request was accepted, so its window is kept, even if the answer is stopped."""
        self._end_thought()
        if not self.begun:
            self._ctx.keep(self._id, self._private)

    def _take_text(self, delta: str) -> None:
        self._begin()
        if not self._text:
            self._emit("TEXT_MESSAGE_START", messageId=self._id, role="assistant")
        self._text.append(delta)
        self._emit("TEXT_MESSAGE_CONTENT", messageId=self._id, delta=delta)

    def _take_call(self, piece: CallDelta) -> None:
        self._begin()
        if piece.number not in self._calls:
            # A provider's ids may be missing or repeat, so they are kept only to be sent back.
            id, name = f"call_{secrets.token_hex(12)}", piece.name or "unnamed"
            self._calls[piece.number] = id, name, []
            self._emit("TOOL_CALL_START", toolCallId=id, toolCallName=name, parentMessageId=self._id)
        id, _, parts = self._calls[piece.number]
        if piece.delta:
            parts.append(piece.delta)
            self._emit("TOOL_CALL_ARGS", toolCallId=id, delta=piece.delta)

    def _end_thought(self) -> None:
        if self._thought is not None:
            self._emit("REASONING_MESSAGE_END", messageId=self._thought)
            self._emit("REASONING_END", messageId=self._thought)
            self._thought = None

    def _emit(self, type: str, **fields: Any) -> None:
        self._ctx.emit({"type": type, **fields})
