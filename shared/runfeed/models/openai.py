"""The Chat Completions API, which OpenAI began and many servers imitate."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

import httpx

from runfeed.core.codec import Json, dumps, loads
from runfeed.errors import SetupError
from runfeed.models import failures, http
from runfeed.models.base import Message, Piece, Request
from runfeed.models.chat_chunks import ChunkReader
from runfeed.models.keys import ModelKey
from runfeed.models.remote import PerLoop, RemoteModel
from runfeed.models.sse import event_data
from runfeed.settings import Settings

DEFAULT_BASE_URL = "https://api.openai.com/v1"
# After the finish reason: how long to wait for the usage, and then for the end of the response.
USAGE_SECONDS = 5
DRAIN_SECONDS = 0.1
KEEP_ALIVES = (b"", b"ping", b"keepalive", b"keep-alive")


class OpenAI(RemoteModel):
    """Chat Completions. `options` are added to the request's body, and one set to None is left out of it."""

    _key: ModelKey

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        options: Json | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = settings or Settings.from_environment()
        base = api_base(base_url)
        super().__init__(name, settings, ModelKey("openai", settings, base.host, api_key, base != api_base()))
        self._url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        self._headers = dict(headers or {})
        self._options = options or {}
        self._client = PerLoop(http.new_client)

    async def _ask(self, request: Request) -> AsyncGenerator[Piece | None, None]:
        headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
        needs_key = is_openai(self._url) and not self._headers
        if key := await (self._key.require() if needs_key else self._key.get()):
            headers["Authorization"] = f"Bearer {key}"
        reader = ChunkReader([tool.name for tool in request.tools])
        post = self._client.get().stream(
            "POST", self._url, headers=headers | self._headers, content=self._body(request)
        )
        with http.transport_errors():
            async with post as response, aclosing(self._read(response, reader)) as pieces:
                async for piece in pieces:
                    yield piece

    async def _read(self, response: httpx.Response, reader: ChunkReader) -> AsyncGenerator[Piece | None, None]:
        if response.status_code != 200:
            raise failures.refusal(response.status_code, await http.read_text(response), response.headers)
        usage_seconds = min(USAGE_SECONDS, self._settings.model_silence_seconds / 2)
        try:
            async with aclosing(chunks(response)) as received:
                try:
                    while True:
                        async with asyncio.timeout(usage_seconds if reader.ended else None):
                            chunk = await anext(received)
                        reader.ended = reader.ended or chunk is None
                        for piece in reader.take({} if chunk is None else chunk, response.headers):
                            yield piece
                        yield None
                except (StopAsyncIteration, TimeoutError):
                    pass
                except httpx.RequestError:
                    # Once the finish reason has come, only the usage can be missing.
                    if not reader.ended:
                        raise
            for piece in reader.finish() if reader.ended else ():
                yield piece
        except (ValueError, TypeError, LookupError, AttributeError):
            raise failures.unreadable() from None

    def _body(self, request: Request) -> bytes:
        system = [{"role": "system", "content": request.system}] if request.system else []
        tools = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in request.tools
        ]
        body = {
            "model": self.name,
            "messages": system + [sent for message in request.messages for sent in wire_messages(message)],
            "tools": tools or None,
            "stream": True,
            "stream_options": {"include_usage": True},
            **self._options,
        }
        return dumps({name: value for name, value in body.items() if value is not None})


async def chunks(response: httpx.Response) -> AsyncGenerator[Json | None, None]:
    """Each chunk of the answer, and None for the server's mark that it is whole."""
    if "application/json" in response.headers.get("content-type", ""):
        yield loads(await http.read_text(response))
        yield None
        return
    async with aclosing(event_data(response.aiter_bytes())) as events:
        async for data in events:
            if data.strip() == b"[DONE]":
                yield None
                break
            if data.strip().lower() not in KEEP_ALIVES:
                yield loads(data.decode(errors="replace")) or {}
        # A connection is reused only if its answer was read to the end.
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in events:
                    pass


def api_base(given: str | None = None) -> httpx.URL:
    """The address that is given, else OPENAI_BASE_URL or OpenAI's, without the route that people often leave on it."""
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit((given or os.environ.get("OPENAI_BASE_URL", "")).strip() or DEFAULT_BASE_URL)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
            url = httpx.URL(parts._replace(path=path).geturl())
            return url.copy_with(path="/v1") if is_openai(url) and not path else url
    raise SetupError("OPENAI_BASE_URL: give a URL such as http://127.0.0.1:8080/v1")


def is_openai(url: httpx.URL) -> bool:
    return f".{url.host}".endswith(".api.openai.com")


def wire_messages(message: Message) -> Iterator[Json]:
    if not message.calls:
        yield {"role": message.role, "content": message.text}
        return
    calls = [
        {**call.echo, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    yield {**message.echo, "role": "assistant", "content": message.text or None, "tool_calls": calls}
    for call in message.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}
