"""`anthropic:NAME`: Anthropic's Messages API."""

import os
from urllib.parse import urlsplit

from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from runfeed.models.keys import ModelKey
from runfeed.models.library.model import KeyedModel
from runfeed.settings import Settings

DEFAULT_BASE_URL = "https://api.anthropic.com"


def model(name: str, settings: Settings) -> KeyedModel:
    # The SDK adds the version and the route itself.
    given = os.environ.get("ANTHROPIC_BASE_URL", "").strip().rstrip("/").removesuffix("/messages").removesuffix("/v1")
    base = given or DEFAULT_BASE_URL
    has_token = bool(os.environ.get("ANTHROPIC_AUTH_TOKEN"))

    def make(key: str) -> Model:
        client = AsyncAnthropic(base_url=base, api_key=key or (None if has_token else "none"))
        return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))

    key = ModelKey("anthropic", settings, urlsplit(base).hostname or "")
    return KeyedModel("anthropic", name, settings, key, make, base == DEFAULT_BASE_URL and not has_token)
