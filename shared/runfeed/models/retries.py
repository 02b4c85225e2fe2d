"""The one retry policy. Every SDK's own is turned off."""

import asyncio
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing

from runfeed.errors import AgentError
from runfeed.models.base import Model, Piece, Reasoning, Request, Transient
from runfeed.models.failures import log_failure

LONGEST_WAIT_SECONDS = 60


async def answer(model: Model, request: Request, retries: int) -> AsyncGenerator[Piece, None]:
    """The model's answer. A request is repeated only while the user has seen nothing of it but reasoning."""
    for retry in range(retries + 1):
        begun = False
        try:
            async with aclosing(model.stream(request)) as pieces:
                async for piece in pieces:
                    begun = begun or not isinstance(piece, Reasoning)
                    yield piece
            return
        except AgentError as error:
            log_failure(error, model.name)
            if begun or retry == retries or not isinstance(error, Transient):
                raise
            backoff = min(0.5 * 2**retry, 8) * random.uniform(0.5, 1)
            wait = backoff if error.retry_after is None else error.retry_after
            if wait > LONGEST_WAIT_SECONDS:
                raise
        await asyncio.sleep(wait)
