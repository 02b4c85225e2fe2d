"""Models for the built-in agent. A provider's module, and so its SDK, is imported only when it is chosen."""

from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import cast

from runfeed.errors import SetupError
from runfeed.models.base import Model
from runfeed.settings import Settings

# For each provider that needs a library: runfeed's module, and what to install for it.
LIBRARIES = {
    "openai-responses": ("responses", "pydantic-ai-slim openai"),
    "bedrock": ("bedrock", "pydantic-ai-slim"),
    "anthropic": ("anthropic", "pydantic-ai-slim[anthropic]"),
    "google": ("google", "pydantic-ai-slim[google]"),
}

# Set by a test. A `ChatAgent` then asks this model in place of its own.
stand_in: ContextVar[Model | None] = ContextVar("runfeed_stand_in", default=None)


@cache
def load_model(spec: str, settings: Settings) -> Model:
    """One model for each spec, so that its connections outlive a run. This reads no key and calls no service."""
    provider, _, name = (part.strip() for part in spec.partition(":"))
    provider = provider.lower()
    if (provider, name) == ("demo", ""):
        from runfeed.models.demo import Demo

        return Demo()
    if provider == "openai" and name:
        from runfeed.models import openai

        if not openai.is_openai(openai.api_base()):
            return openai.OpenAI(name, settings=settings)
        provider = "openai-responses"
    if provider not in LIBRARIES or not name:
        choices = "demo, openai:NAME, openai-responses:NAME, anthropic:NAME, google:NAME or bedrock:ID"
        raise SetupError(f"RUNFEED_MODEL: {spec!r} is not one of {choices}")
    module, packages = LIBRARIES[provider]
    try:
        vendor = import_module(f"{__name__}.{module}")
    except ImportError as error:
        advice = "Install that, and in an app add it to requirements.txt"
        raise SetupError(f"the model {spec} needs {packages}. {advice}") from error
    return cast(Model, vendor.model(name, settings))


def as_model(given: object, settings: Settings) -> Model:
    """From a spec, a Pydantic AI model or a runfeed model."""
    if isinstance(given, str):
        return load_model(given, settings)
    if hasattr(given, "request_stream"):
        from runfeed.models.library.model import GivenModel

        return GivenModel(given, settings)  # type: ignore[arg-type]
    if not hasattr(given, "stream"):
        raise SetupError(f"a {type(given).__name__} is not a model. Give a string or a Pydantic AI model")
    return cast(Model, given)


def identity_of(model: Model) -> str:
    """What a model asks to have sent back goes only to a model with the same identity."""
    return getattr(model, "identity", model.name)
