"""`google:NAME`: the Gemini API."""

import os
from urllib.parse import urlsplit

from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from runfeed.models.keys import ModelKey
from runfeed.models.library.model import KeyedModel
from runfeed.settings import Settings

DEFAULT_BASE_URL = "https://generativelanguage.googleapis.com"


def model(name: str, settings: Settings) -> KeyedModel:
    base = os.environ.get("GOOGLE_GEMINI_BASE_URL", "").strip() or DEFAULT_BASE_URL

    def make(key: str) -> Model:
        return GoogleModel(name, provider=GoogleProvider(api_key=key, base_url=base))

    key = ModelKey("google", settings, urlsplit(base).hostname or "")
    return KeyedModel("google", name, settings, key, make, needs_key=True)
