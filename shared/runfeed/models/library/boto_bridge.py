"""Sends a boto3 client's requests from the event loop, so that they can be cancelled.

Pydantic AI calls Bedrock through boto3, in a thread. A thread that waits for a silent server's headers cannot be
interrupted, so Stop would leave the connection open and the model running. botocore lets a `before-send` handler
answer in its place. Here that handler has the event loop make the request, and the thread only waits for the loop.
botocore still signs the request and parses the response.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import httpx
from botocore.awsrequest import AWSPreparedRequest, AWSResponse

from runfeed.models import failures, http

T = TypeVar("T")

# A client may be shared with code that is not runfeed's, whose calls are left alone.
_current: ContextVar["_Exchange | None"] = ContextVar("runfeed_boto_exchange", default=None)


@asynccontextmanager
async def bridged(boto_client: Any, client: httpx.AsyncClient) -> AsyncIterator[None]:
    """Within it, ConverseStream is tried once. Leaving it closes the connection."""
    events = boto_client.meta.events
    events.register("before-send.bedrock-runtime.ConverseStream", _send, unique_id="runfeed-send")
    events.register_first("needs-retry.bedrock-runtime.ConverseStream", _retry, unique_id="runfeed-retry")
    outer, exchange = _current.get(), _Exchange(client)
    _current.set(exchange)
    try:
        yield
    finally:
        _current.set(outer)
        await exchange.close()


def _send(request: AWSPreparedRequest, **_: object) -> AWSResponse | None:
    exchange = _current.get()
    return exchange.send(request) if exchange else None


def _retry(**_: object) -> bool | None:
    return False if _current.get() else None


class _Exchange:
    """`send` and `stream` run in boto3's threads, and the rest on the event loop."""

    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._responses: list[httpx.Response] = []
        self._tasks: set[asyncio.Task[Any] | None] = set()
        self._closed = False

    def send(self, request: AWSPreparedRequest) -> AWSResponse:
        response = self._wait(lambda: self._post(request))
        return AWSResponse(request.url, response.status_code, response.headers, _Body(self, response))  # type: ignore[arg-type]

    def stream(self, response: httpx.Response) -> Iterator[bytes]:
        reads = response.aiter_bytes()
        while (data := self._wait(lambda: anext(reads, None))) is not None:
            yield data

    async def close(self) -> None:
        self._closed = True
        running = [task for task in self._tasks if task]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        for response in self._responses:
            await response.aclose()

    async def _post(self, request: AWSPreparedRequest) -> httpx.Response:
        body: Any = request.body
        prepared = self._client.build_request("POST", request.url, headers=dict(request.headers), content=body)
        self._responses.append(response := await self._client.send(prepared, stream=True))
        return response

    def _wait(self, work: Callable[[], Awaitable[T]]) -> T:
        async def tracked() -> T:
            self._tasks.add(task := asyncio.current_task())
            try:
                if self._closed:
                    raise failures.cut_off()
                with http.transport_errors():
                    return await work()
            finally:
                self._tasks.discard(task)

        if self._closed:  # the loop may have stopped, and would never answer
            raise failures.cut_off()
        return asyncio.run_coroutine_threadsafe(tracked(), self._loop).result()


class _Body:
    """What botocore needs of a urllib3 response."""

    def __init__(self, exchange: _Exchange, response: httpx.Response) -> None:
        self._exchange, self._response = exchange, response

    def stream(self) -> Iterator[bytes]:
        return self._exchange.stream(self._response)

    def close(self) -> None:
        """The exchange closes it."""
