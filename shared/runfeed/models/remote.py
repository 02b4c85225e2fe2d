"""What every model reached over a network shares: its key, the limit on silence, and what counts as an answer."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Generic, TypeVar

from runfeed.models import failures
from runfeed.models.base import CallDelta, Finish, ModelError, Piece, Request, Text
from runfeed.models.keys import ModelKey
from runfeed.settings import Settings

T = TypeVar("T")


class RemoteModel(ABC):
    def __init__(self, name: str, settings: Settings, key: ModelKey | None) -> None:
        self.name = name
        self._settings = settings
        self._key = key

    @abstractmethod
    def _ask(self, request: Request) -> AsyncGenerator[Piece | None, None]:
        """One request's pieces, with None for a sign of progress that is no piece. `Finish` only if it is whole."""

    async def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        for may_reread_key in True, False:
            try:
                async with aclosing(self._checked(request)) as pieces:
                    async for piece in pieces:
                        may_reread_key = False
                        yield piece
                return
            except ModelError as error:
                if error.report and self._key:
                    error.report = failures.without_secrets(error.report, self._key.last)
                if not (may_reread_key and error.code == "model_auth" and self._key and self._key.forget()):
                    raise

    async def _checked(self, request: Request) -> AsyncGenerator[Piece, None]:
        seconds = self._settings.model_silence_seconds
        # After tool results a model may have nothing to add. After a prompt, it has to say something.
        answered, finish = bool(request.messages[-1].calls), None
        async with aclosing(self._ask(request)) as pieces:
            while True:
                try:
                    async with asyncio.timeout(seconds):
                        piece = await anext(pieces)
                except StopAsyncIteration:
                    break
                except TimeoutError:
                    if finish:
                        break
                    raise failures.silent(seconds) from None
                if isinstance(piece, Finish):
                    finish = piece
                elif piece is not None:
                    answered = answered or isinstance(piece, Text | CallDelta)
                    yield piece
        if finish is None:
            raise failures.cut_off()
        if finish.reason == "complete" and not answered:
            raise failures.empty()
        yield finish


class PerLoop(Generic[T]):
    """A client, made again if the event loop or the key changes. A worker keeps one loop, and so its connections."""

    def __init__(self, make: Callable[[str], T]) -> None:
        self._make = make
        self._made: tuple[asyncio.AbstractEventLoop, str, T] | None = None

    def get(self, key: str = "") -> T:
        loop = asyncio.get_running_loop()
        if self._made is None or self._made[:2] != (loop, key):
            self._made = loop, key, self._make(key)
        return self._made[2]
