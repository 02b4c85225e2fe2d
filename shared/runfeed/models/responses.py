"""OpenAI's Responses API. Nothing is stored there: reasoning comes encrypted, and is sent back from the history."""

import re
from collections.abc import AsyncIterator
from typing import Any

from openai import AsyncOpenAI, AsyncStream
from openai.types.responses import ResponseStreamEvent
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from runfeed.models.keys import ModelKey
from runfeed.models.library.model import KeyedModel
from runfeed.models.openai import api_base, is_openai
from runfeed.settings import Settings

# All of these reason, including those that are newer than the library.
REASONING_MODEL = re.compile(r"(gpt-([5-9]|\d\d(?!-turbo))|o\d)(?!.*chat)")


class _Events(AsyncStream[ResponseStreamEvent]):
    """llama.cpp gives a call only a `call_id`. Without an `id`, the library would drop the call's arguments."""

    async def __stream__(self) -> AsyncIterator[ResponseStreamEvent]:
        async for event in super().__stream__():
            item: Any = getattr(event, "item", None)
            if getattr(item, "type", None) == "function_call" and not item.id:
                item.id = item.call_id
            yield event


class _Client(AsyncOpenAI):
    """Names the type of each message, which OpenAI allows and llama.cpp requires."""

    async def post(self, path: str, *, body: Any = None, **options: Any) -> Any:
        if path == "/responses" and options.get("stream"):
            body = {**body, "input": [{"type": "message", **item} for item in body["input"]]}
            options["stream_cls"] = _Events
        return await super().post(path, body=body, **options)


def model(name: str, settings: Settings) -> KeyedModel:
    base = api_base()

    def make(key: str) -> Model:
        url = str(base.copy_with(query=None))
        client = _Client(base_url=url, api_key=key or "none", default_query=dict(base.params))
        reasons = OpenAIModelProfile(openai_supports_encrypted_reasoning_content=True)
        profile = reasons if REASONING_MODEL.match(name) else None
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)

    return KeyedModel(
        "openai-responses", name, settings, ModelKey("openai", settings, base.host), make, is_openai(base)
    )
