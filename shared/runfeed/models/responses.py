"""OpenAI's Responses API. Nothing is stored there: reasoning comes encrypted, and is sent back from the history."""

import re

from openai import AsyncOpenAI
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


def model(name: str, settings: Settings) -> KeyedModel:
    base = api_base()

    def make(key: str) -> Model:
        url = str(base.copy_with(query=None))
        client = AsyncOpenAI(base_url=url, api_key=key or "none", default_query=dict(base.params))
        reasons = OpenAIModelProfile(openai_supports_encrypted_reasoning_content=True)
        profile = reasons if REASONING_MODEL.match(name) else None
        return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=client), profile=profile)

    return KeyedModel(
        "openai-responses", name, settings, ModelKey("openai", settings, base.host), make, is_openai(base)
    )
