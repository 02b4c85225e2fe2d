"""`bedrock:ID`: Amazon Bedrock's ConverseStream.

botocore finds the endpoint and credentials, signs, and decodes the frames. The request itself goes through httpx,
because a boto3 call that waits on a silent model cannot be cancelled, and Stop has to close the connection.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, cast
from urllib.parse import quote

import boto3
import httpx
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import BotoCoreError, ClientError

from runfeed.errors import AgentError
from runfeed.models.base import CallDelta, Finish, Message, Piece, Reasoning, Request, Text
from runfeed.models.keys import ModelKey
from runfeed.models.remote import RemoteModel, refusal
from runfeed.rules.codec import Json, dumps, loads
from runfeed.settings import Settings

REASONS: dict[str, Literal["length", "filtered"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "filtered",
    "content_filtered": "filtered",
}
STATUSES = {"throttlingException": 429, "validationException": 400, "serviceUnavailableException": 503}


class Bedrock(RemoteModel):
    """`options` are added to the request's body, for example `inferenceConfig`."""

    def __init__(
        self, name: str, *, region: str | None = None, options: Json | None = None, settings: Settings | None = None
    ) -> None:
        settings = settings or Settings.from_environment()
        super().__init__(name, settings, ModelKey("bedrock", settings))
        self._region = region
        self._options = options or {}

    @cached_property
    def _aws(self) -> tuple[boto3.Session, str]:
        session = boto3.Session(region_name=self._region)
        endpoint = session.client("bedrock-runtime").meta.endpoint_url.rstrip("/")
        return session, f"{endpoint}/model/{quote(self.name, safe='')}/converse-stream"

    async def _prepare(self, request: Request) -> tuple[str, Mapping[str, str], bytes]:
        body = dumps({**wire_request(request), **self._options})
        try:
            return await asyncio.to_thread(self._sign, body, await self._key.get())
        except (BotoCoreError, ClientError) as error:
            cause = type(error).__name__
            raise AgentError("model_auth", f"Bedrock needs an AWS region and credentials ({cause}).") from None

    def _sign(self, body: bytes, key: str) -> tuple[str, Mapping[str, str], bytes]:
        session, url = self._aws
        signed = AWSRequest("POST", url, {"Content-Type": "application/json"}, body)
        if key:
            signed.headers["Authorization"] = f"Bearer {key}"
        else:
            credentials = session.get_credentials()
            frozen = credentials.get_frozen_credentials() if credentials else None
            SigV4Auth(frozen, "bedrock", session.region_name).add_auth(signed)  # type: ignore[arg-type]
        return url, dict(signed.headers.items()), body

    async def _read(self, response: httpx.Response) -> AsyncGenerator[Piece, None]:
        answer, frames = Answer(), EventStreamBuffer()
        try:
            async for data in response.aiter_bytes():
                frames.add_data(data)
                for frame in frames:
                    headers = cast(dict[str, str], frame.headers)
                    if headers.get(":message-type") != "event":
                        status = STATUSES.get(headers.get(":exception-type", ""), 500)
                        raise refusal(status, frame.payload.decode(errors="replace"))
                    for piece in answer.take(headers[":event-type"], loads(frame.payload)):
                        yield piece
        except ParserError as error:
            raise ValueError from error
        except httpx.RequestError:
            if not answer.reason:
                raise
        if answer.reason:
            yield answer.finish()


class Answer:
    def __init__(self) -> None:
        self.reason = ""
        self._usage: dict[str, int] = {}
        self._calls: dict[int, Json] = {}
        self._thoughts: dict[int, dict[str, str]] = {}

    def take(self, kind: str, event: Json) -> Iterator[Piece]:
        block = event.get("contentBlockIndex", 0)
        match kind, event:
            case "contentBlockStart", {"start": {"toolUse": call}}:
                self._calls[block] = call
                yield CallDelta(block, call["name"], "")
            case "contentBlockDelta", {"delta": {"toolUse": {"input": delta}}}:
                yield CallDelta(block, self._calls[block]["name"], delta)
            case "contentBlockDelta", {"delta": {"text": delta}} if delta:
                yield Text(delta)
            case "contentBlockDelta", {"delta": {"reasoningContent": parts}}:
                thought = self._thoughts.setdefault(block, {})
                thought.update({name: thought.get(name, "") + part for name, part in parts.items()})
                if parts.get("text"):
                    yield Reasoning(parts["text"])
            case "messageStop", {"stopReason": reason}:
                self.reason = reason
                if reason.startswith("malformed"):
                    raise refusal(500, "")
            case "metadata", {"usage": usage}:
                # Bedrock counts cached input apart from the rest.
                cached = usage.get("cacheReadInputTokens", 0)
                sent = usage.get("inputTokens", 0) + cached + usage.get("cacheWriteInputTokens", 0)
                self._usage = {"inputTokens": sent, "outputTokens": usage.get("outputTokens", 0)}
                if cached:
                    self._usage["cachedInputTokens"] = cached

    def finish(self) -> Finish:
        thoughts = [
            thought if "redactedContent" in thought else {"reasoningText": {"text": "", **thought}}
            for thought in self._thoughts.values()
        ]
        ids = {block: {"id": call["toolUseId"]} for block, call in self._calls.items()}
        echo = {"reasoning": thoughts} if thoughts else {}
        return Finish(REASONS.get(self.reason, "complete"), self._usage, echo, ids)


def wire_request(request: Request) -> Json:
    body: Json = {"messages": list(wire_messages(request.messages))}
    if request.system:
        body["system"] = [{"text": request.system}]
    specs = [{"name": t.name, "description": t.description, "inputSchema": {"json": t.schema}} for t in request.tools]
    # Tool calls in the history are refused without a toolConfig, even if the agent has no tools any more.
    specs = specs or [
        {"name": name, "description": "No longer available.", "inputSchema": {"json": {"type": "object"}}}
        for name in sorted({call.name for message in request.messages for call in message.calls})
    ]
    if specs:
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
    return body


def wire_messages(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        thoughts = [{"reasoningContent": thought} for thought in message.echo.get("reasoning", ())]
        text = [{"text": message.text}] if message.text else []
        uses = [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": loads(c.arguments)}} for c in message.calls]
        yield {"role": message.role, "content": [*thoughts, *text, *uses]}
        if message.calls:
            # Only some models take `status`. A failed call's text begins with "Error:" for all of them.
            results = [{"toolResult": {"toolUseId": c.id, "content": [{"text": c.result}]}} for c in message.calls]
            yield {"role": "user", "content": results}
