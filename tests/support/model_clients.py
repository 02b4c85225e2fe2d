"""A model keeps its HTTP client for as long as a worker lives. A test has to close it before its loop ends."""

import asyncio
from contextlib import AsyncExitStack
from unittest.mock import patch

import httpx
import httpx2


def run_and_close(coroutine):
    """As `asyncio.run`, and closes each HTTP client that was made meanwhile."""

    async def main():
        async with AsyncExitStack() as stack:
            for kind in httpx.AsyncClient, httpx2.AsyncClient:  # the vendors' libraries use the second
                stack.enter_context(patch.object(kind, "__init__", _closed_by(stack, kind.__init__)))
            return await coroutine

    return asyncio.run(main())


def _closed_by(stack, initialize):
    def noting(client, *args, **options):
        initialize(client, *args, **options)
        stack.push_async_callback(client.aclose)

    return noting
