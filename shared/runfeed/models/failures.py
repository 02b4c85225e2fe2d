"""Why a request to a model failed: as a code for the user, and as a line in the log for the operator.

A provider's words are used to classify a failure, but nothing depends on knowing them: a refusal that is not
recognised is `model_refused`, and `agents.fallback` finds its cause by trying.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from runfeed.core.codec import Json, loads
from runfeed.errors import AgentError
from runfeed.logs import logger, private_fields_shown
from runfeed.models.base import ContextOverflow, ModelError, ProviderReport, Transient

TOO_LONG = (
    r"context[ _-](length|size|window|limit)|(prompt|input) (is )?too long|too many (input )?tokens(?!, please| per)"
    r"|maximum (number of|prompt) (tokens|length)|reduce the length|string_above_max_length|request too large"
)
FILTERED = r"content[ _-]?(filter|policy|management)|moderation|flagged|invalid_prompt|data_inspection_failed"
OUT_OF_CREDIT = r"insufficient[ _](quota|balance|credit)|credit[ _]balance|billing_hard_limit|spend_limit_exceeded"
BAD_GENERATION = r"tool_use_failed|output_parse_failed|(failed to parse|error parsing) tool call|malformed_function"
BUSY = r"overloaded|over capacity|(try|retry) again later|temporarily unavailable|timed out"
RETRIED_STATUSES = (408, 409, 424, 425, 498, 499)

# What the provider says, then the code and the advice. These are faults of the set-up, whatever the conversation.
HINTS = (
    (
        r"tools.*not supported.*chat/completions|(use|only supported in) (the )?/?v1/responses",
        "model_refused",
        "This model takes tools only on the Responses API: use openai-responses:NAME.",
    ),
    (
        r"access to the model|use case details|aws-marketplace:|marketplace (actions|subscription)",
        "model_auth",
        "This AWS account has no access to the model. An administrator has to subscribe to it once in Bedrock, "
        "and for Anthropic's models send the use-case form.",
    ),
    (
        r"not authorized to perform:? bedrock:",
        "model_auth",
        "The worker's role may not call this model. Give its id as the stack's BedrockModelId.",
    ),
    (
        r"on-demand throughput (isn.t|is not) supported",
        "model_refused",
        "Bedrock serves this model only through an inference profile, whose id begins with us., eu. or global.",
    ),
    (
        r"does(n.t| not) support (tool|function)|enable-auto-tool-choice|--jinja|no endpoints found that support tool",
        "model_refused",
        "This model or server does not take tools. Choose another model, or start the server with tool calling on.",
    ),
    (r"stream_options", "model_refused", 'Give the model as OpenAI(NAME, options={"stream_options": None}).'),
    (r"model identifier is invalid|model_not_found", "model_not_found", "Check the model's name and its region."),
    (r"api[ _]key[ _](not valid|invalid|expired)", "model_auth", "Check the key."),
)

# The status that an error would have had if it had not come inside a 200, by a word in its type or code.
STATUS_BY_WORD = {
    "rate_limit|throttling|resource_exhausted|too_many_requests": 429,
    "authentication|invalid_api_key|unauthenticated": 401,
    "overloaded|unavailable": 503,
    "invalid_request|invalid_argument|validation|bad_?request": 400,
}
REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")


def cut_off() -> Transient:
    return Transient("model_cut_off", "The connection to the model ended before its answer did.")


def unreachable() -> Transient:
    return Transient("model_unreachable", "The model's server could not be reached.")


def unreadable() -> Transient:
    return Transient("model_protocol", "The model's server sent an answer that could not be read.")


def empty() -> Transient:
    return Transient("model_empty", "The model gave an empty answer.")


def malformed() -> Transient:
    return Transient("model_malformed", "The model made a tool call that its provider could not read.")


def silent(seconds: float) -> ModelError:
    return ModelError("model_timeout", f"The model sent nothing for {seconds:g} seconds.")


def finish_reason(given: str) -> Literal["complete", "length", "filtered"]:
    """What any provider's reason for ending an answer means. One that reports a failure is raised."""
    if _says(r"length|max_\w*tokens|token_limit|context_window|deadline", given):
        return "length"
    if _says(r"malformed|unexpected_tool|too_many_tool|tool_use_failed", given):
        raise malformed()
    if _says(r"filter|safety|recitation|blocklist|prohibited|spii|sensitive|refusal|guardrail|moderat", given):
        return "filtered"
    if _says(r"error|fail|abort|cancel|insufficient|time_?out|incomplete|^other$", given):
        raise Transient("model_unavailable", "The model's provider broke off the answer. Try again shortly.")
    return "complete"


def refusal(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> ModelError:
    """`body` is the error as text or as parsed JSON. It has no `status` if it came inside a 200."""
    headers = {name.lower(): value for name, value in (headers or {}).items()}
    report = _report(status, body, headers)
    said = f"{report.type} {report.code} {report.parameter} {report.message}"
    error = _known_cause(report.status, said) or _classified(report.status, said, headers)
    error.report = report
    return error


def refusal_behind(error: BaseException) -> ModelError | None:
    """The provider's refusal that an SDK or a framework raised as this exception, if there was one."""
    for cause in causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict) and "Error" in response:  # botocore
            about = response.get("ResponseMetadata", {})
            return refusal(about.get("HTTPStatusCode"), response, about.get("HTTPHeaders"))
        if isinstance(status := getattr(cause, "status_code", None) or getattr(cause, "code", None), int):
            body = getattr(cause, "body", None) or getattr(cause, "details", None) or str(cause)
            headers = getattr(cause, "headers", None) or getattr(response, "headers", None)
            return refusal(None if status == 200 else status, body, headers)
    return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.exceptions[-1] if isinstance(error, BaseExceptionGroup) else error.__cause__


def without_secrets(report: ProviderReport, *secrets: str) -> ProviderReport:
    def cleaned(text: str) -> str:
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]") if len(secret) >= 6 else text
        return re.sub(r"\b(sk-|AIza|ABSK|bedrock-api-key-|Bearer )[\w*.+/=-]+", "[key]", text)

    texts: Json = {name: cleaned(value) for name, value in asdict(report).items() if isinstance(value, str)}
    return replace(report, **texts)


def log_failure(error: AgentError, model: str) -> None:
    fields: Json = {"model": model, "code": error.code}
    if isinstance(error, ModelError) and error.report:
        secrets = (value.strip() for name, value in os.environ.items() if re.search("KEY$|TOKEN", name))
        report = without_secrets(error.report, *secrets)
        # Some servers put sentences in these fields, and a sentence can quote the prompt.
        labels = {f"provider_{name}": getattr(report, name) for name in ("type", "code", "parameter", "request_id")}
        fields |= {name: label for name, label in labels.items() if re.fullmatch(r"[\w.:/\[\]-]{1,100}", label, re.A)}
        fields |= {"provider_status": report.status, "hint": error.hint or None}
        if "provider_message" in private_fields_shown:
            fields["provider_message"] = report.message[:2000]
    logger.warning("A request to the model failed", **fields)


def _report(status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderReport:
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = loads(body)
    outer = body[0] if isinstance(body, list) and body else body
    outer = outer if isinstance(outer, dict) else {"message": outer}
    inner = outer.get("error") or outer.get("Error") or outer
    fields = {name.lower(): value for name, value in inner.items()} if isinstance(inner, dict) else {"message": inner}

    def text(*names: str) -> str:
        return next((str(fields[name])[:20_000] for name in names if fields.get(name)), "")

    kind, code = text("type", "status"), text("code", "status_code")
    if status is None:
        named = (number for words, number in STATUS_BY_WORD.items() if _says(words, f"{kind} {code}"))
        status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else next(named, 500)
    request_id = next(filter(None, map(headers.get, REQUEST_ID_HEADERS)), outer.get("request_id") or "")
    # A gateway such as OpenRouter has the real provider's words under `metadata`.
    message = f"{text('message', 'detail', 'status_msg')} {text('metadata')}".strip()
    return ProviderReport(status, message, kind, code, text("param"), str(request_id))


def _known_cause(status: int, said: str) -> ModelError | None:
    for words, code, hint in HINTS:
        if _says(words, said):
            error = ModelError(code, f"The model's provider refused the request ({status}). {hint}")
            error.hint = hint
            return error
    return None


def _classified(status: int, said: str, headers: Mapping[str, str]) -> ModelError:
    wait = _retry_after(headers, said)
    if status == 402 or _says(OUT_OF_CREDIT, said):
        return ModelError("model_quota", "The model's account is out of credit.")
    if status == 429 and not _says("request too large", said):  # more than a minute's tokens: waiting cannot help
        return Transient("model_rate_limited", "The model is rate limited (429). Try again shortly.", wait)
    if status != 401 and _says(FILTERED, said):
        return ModelError("model_filtered", "The provider's content filter refused the request.")
    if status in (401, 403):
        return ModelError("model_auth", f"The model's provider refused the credentials ({status}).")
    if status == 413 or _says(TOO_LONG, said):
        return ContextOverflow()
    if _says(BAD_GENERATION, said):
        return malformed()
    if status in RETRIED_STATUSES or status >= 500 or headers.get("x-should-retry") == "true" or _says(BUSY, said):
        return Transient("model_unavailable", f"The model's provider failed ({status}). Try again shortly.", wait)
    if status == 404:
        return ModelError("model_not_found", "The provider has no such model (404). Check its name and the base URL.")
    return ModelError("model_refused", f"The model's provider refused the request ({status}).")


def _retry_after(headers: Mapping[str, str], said: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0.0, float(headers.get("retry-after", "")))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    asked = re.search(r"(?:retry|try again) in (\d+(?:\.\d+)?) ?s\b", said, re.IGNORECASE)
    return float(asked[1]) if asked else None


def _says(pattern: str, text: str) -> bool:
    return re.search(pattern, text[:4000], re.IGNORECASE) is not None
