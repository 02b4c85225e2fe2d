"""What runfeed needs to know about any Pydantic AI model, without importing a vendor's SDK to ask."""

import re
from collections.abc import Iterator
from typing import Any, cast

from pydantic_ai import exceptions
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from runfeed.models import failures
from runfeed.models.base import ContextOverflow, ModelError

# The least that any Claude since version 3.7 can write. Unasked, some of them stop at 4,096.
CLAUDE_OUTPUT_TOKENS = 32_000
OLD_CLAUDE = re.compile(r"claude-(v2|instant|3-(?!7))")


def members(model: Model) -> Iterator[Model]:
    """The models that make the requests, inside any wrappers and fallbacks."""
    inner = [model.wrapped] if hasattr(model, "wrapped") else getattr(model, "models", ())
    if not inner:
        yield model
    for member in inner:
        yield from members(member)


def is_a(model: Model, class_name: str) -> bool:
    return any(kind.__name__ == class_name for kind in type(model).__mro__)


def identity(model: Model) -> str:
    """Equal for two models that can read each other's signatures."""
    return " ".join(f"{type(member).__name__}:{member.model_name}" for member in members(model))


def signs_prefix(model: Model) -> bool:
    """Whether a reasoning signature may cover all input before it. A Claude that the library does not know may."""
    for member in members(model):
        profile = cast(dict[str, Any], member.profile)
        is_known = profile.get("anthropic_max_output_tokens") or profile.get(
            "anthropic_rejects_max_tokens_beyond_context_window"
        )
        may_be_claude = not (is_a(member, "OpenAIResponsesModel") or is_a(member, "GoogleModel"))
        if profile.get("anthropic_binds_thinking_blocks") or (may_be_claude and not is_known):
            return True
    return False


def request_settings(model: Model) -> ModelSettings:
    """runfeed's defaults, for whatever the model's own settings leave open, and no retries by its SDK."""
    inner = list(members(model))
    defaults: dict[str, Any] = {"cache": True}
    if any(is_a(member, "OpenAIResponsesModel") for member in inner):
        defaults["openai_store"] = False
    if all(_has_low_default_length(member) for member in inner):
        defaults["max_tokens"] = CLAUDE_OUTPUT_TOKENS
    chosen = {name for member in (model, *inner) for name in member.settings or ()}
    settings = {name: value for name, value in defaults.items() if name not in chosen} | {"max_retries": 0}
    unsupported = frozenset.intersection(*(member.unsupported_settings for member in inner))
    return cast(ModelSettings, {name: value for name, value in settings.items() if name not in unsupported})


def _has_low_default_length(model: Model) -> bool:
    name = model.model_name
    return "claude" in name and not OLD_CLAUDE.search(name) and not model.profile.get("anthropic_max_output_tokens")


def failure(error: BaseException) -> ModelError | None:
    """The model's failure that the library raised as this exception, if it is one."""
    for cause in failures.causes(error):
        if isinstance(cause, ModelError):
            return cause
    if isinstance(error, exceptions.FallbackExceptionGroup):
        error = error.exceptions[-1]
    if isinstance(error, exceptions.ModelConnectionError):
        return failures.unreachable() if error.phase in ("connect", "pool") else failures.cut_off()
    if isinstance(error, exceptions.ModelRequestTimeout):
        return ModelError("model_timeout", "The model did not answer in time.")
    if isinstance(error, exceptions.ModelEmptyResponseError):
        return failures.empty()
    if isinstance(error, exceptions.ContentFilterError):
        return failures.refusal(400, {"code": "content_filter"})
    if not isinstance(error, exceptions.ModelAPIError):
        return None
    if isinstance(error, exceptions.ModelAuthenticationError) and not error.body:
        return ModelError("model_auth", "The model's credentials could not be found or were refused.")
    found = failures.refusal_behind(error)
    if found is None and (error.body or error.provider_error_code):
        found = failures.refusal(None, error.body or {"code": error.provider_error_code, "message": error.message})
    if found and found.code == "model_refused" and isinstance(error, exceptions.ModelContextWindowExceededError):
        report, found = found.report, ContextOverflow()
        found.report = report
    return found or failures.unreadable()
