"""`openai:NAME`: the Chat Completions API of OpenAI or of any compatible server."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, suppress
from urllib.parse import urlsplit

import httpx

from runfeed.errors import AgentError, SetupError
from runfeed.models.base import Message, Piece, Request
from runfeed.models.keys import ModelKey
from runfeed.models.openai_answer import Answer
from runfeed.models.remote import RemoteModel, read_body
from runfeed.models.sse import event_data
from runfeed.rules.codec import Json, dumps, loads
from runfeed.settings import Settings

DEFAULT_BASE_URL = "https://api.openai.com/v1"
DRAIN_SECONDS = 0.1


class OpenAI(RemoteModel):
    """`options` are added to the request's body, and one set to None is left out of it."""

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
        configured = completions_url(os.environ.get("OPENAI_BASE_URL", "").strip() or DEFAULT_BASE_URL)
        self._url = completions_url(base_url or configured)
        host, elsewhere = httpx.URL(self._url).host, self._url != configured
        super().__init__(name, settings, ModelKey("openai", settings, host, api_key, elsewhere))
        self._headers = dict(headers or {})
        self._options = options or {}

    async def _prepare(self, request: Request) -> tuple[str, Mapping[str, str], bytes]:
        headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
        if key := await self._key.get():
            headers["Authorization"] = f"Bearer {key}"
        elif self._url.startswith(DEFAULT_BASE_URL) and not self._headers:
            raise AgentError("model_auth", "The model has no key. Set OPENAI_API_KEY, or OPENAI_BASE_URL.")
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
        return self._url, headers | self._headers, dumps({k: v for k, v in body.items() if v is not None})

    async def _read(self, response: httpx.Response) -> AsyncGenerator[Piece, None]:
        answer = Answer()
        async with aclosing(chunks(response, self._settings.model_silence_seconds)) as received:
            try:
                async for chunk in received:
                    for piece in answer.take(chunk):
                        yield piece
            except httpx.RequestError:
                # Once the finish reason has come, only the usage can be missing.
                if not answer.ended:
                    raise
        for piece in answer.finish():
            yield piece


async def chunks(response: httpx.Response, silence: float) -> AsyncGenerator[Json | None, None]:
    """Each chunk of the answer, and None for the server's mark that it is whole."""
    if "application/json" in response.headers.get("content-type", ""):
        yield loads(await read_body(response))
        return
    async with aclosing(event_data(response.aiter_bytes(), silence)) as events:
        async for data in events:
            if data.strip() == b"[DONE]":
                yield None
                break
            if data.strip():
                yield loads(data.decode(errors="replace")) or {}
        # A connection is reused only if its answer was read to the end.
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in events:
                    pass


def completions_url(base: str) -> str:
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit(base)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
            return str(httpx.URL(parts._replace(path=path).geturl()))
    raise SetupError("OPENAI_BASE_URL: give a URL such as http://127.0.0.1:8080/v1")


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
