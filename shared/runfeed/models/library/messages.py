"""Between runfeed's messages and pieces, and Pydantic AI's messages and events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from pydantic_ai import messages as m

from runfeed.core.codec import Json
from runfeed.models import failures
from runfeed.models.base import Finish, Message, Reasoning, Source, Text

PARTS = TypeAdapter(list[m.TextPart | m.ThinkingPart | m.ToolCallPart])


def to_library(messages: Sequence[Message], unanswered: Collection[str] = ()) -> Iterator[m.ModelMessage]:
    """`unanswered` are the ids of calls whose results are still to come."""
    for message in messages:
        if message.role == "user":
            yield m.ModelRequest(parts=[m.UserPromptPart(message.text)])
            continue
        yield m.ModelResponse(parts=_response_parts(message), **message.echo.get("origin", {}))
        results = [
            m.ToolReturnPart(call.name, call.result, call.id) for call in message.calls if call.id not in unanswered
        ]
        if results:
            yield m.ModelRequest(parts=results)


def _response_parts(message: Message) -> list[m.ModelResponsePart]:
    """The parts as the vendor sent them, in their order and with their ids and signatures, if those were kept."""
    kept = PARTS.validate_python(message.echo.get("parts", []))
    text = "".join(part.content for part in kept if isinstance(part, m.TextPart))
    if sum(isinstance(part, m.ToolCallPart) for part in kept) != len(message.calls):
        kept = [part for part in kept if isinstance(part, m.ThinkingPart)]
        kept += [m.TextPart(""), *(m.ToolCallPart("") for _ in message.calls)]
    elif not kept:
        kept = [m.TextPart("")]
    calls, unsaid = iter(message.calls), message.text
    parts: list[m.ModelResponsePart] = []
    for part in kept:
        if isinstance(part, m.ToolCallPart):
            call = next(calls)
            parts.append(replace(part, tool_name=call.name, args=call.arguments, tool_call_id=call.id))
        elif isinstance(part, m.ThinkingPart):
            parts.append(part)
        else:
            # A text that was shortened or joined to another goes whole into the first text part.
            content, unsaid = (part.content, "") if part.content and text == message.text else (unsaid, "")
            parts += [replace(part, content=content)] if content.strip() else []
    return parts


class Words:
    """The text and the reasoning in a stream's events."""

    def __init__(self) -> None:
        self._thoughts: dict[int, m.ThinkingPart] = {}

    def take(self, event: object) -> Iterator[Text | Reasoning]:
        match event:
            case m.PartStartEvent(part=m.TextPart(content=text)) if text:
                yield Text(text)
            case m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text)) if text:
                yield Text(text)
            case m.PartStartEvent(part=m.ThinkingPart() as part):
                self._thoughts[event.index] = replace(part, content="")
                yield Reasoning(part.content or _raw_reasoning(part))
            case m.PartDeltaEvent(delta=m.ThinkingPartDelta(content_delta=str(text))) if text:
                yield Reasoning(text)
            case m.PartDeltaEvent(delta=m.ThinkingPartDelta() as delta) if event.index in self._thoughts:
                shown = len(_raw_reasoning(self._thoughts[event.index]))
                self._thoughts[event.index] = part = delta.apply(self._thoughts[event.index])
                yield Reasoning(_raw_reasoning(part)[shown:])


def _raw_reasoning(part: m.ThinkingPart) -> str:
    """Open models on the Responses API send their reasoning itself, which the library keeps apart from summaries."""
    return "".join((part.provider_details or {}).get("raw_content") or ())


def sources(response: m.ModelResponse) -> Iterable[Source]:
    citations = (c for part in response.parts if isinstance(part, m.TextPart) for c in part.citations or ())
    return dict.fromkeys(
        Source(getattr(s, "url", ""), s.title or "") for citation in citations for s in citation.sources
    )


def finish(response: m.ModelResponse, call_echoes: dict[int, Json], signs_prefix: bool) -> Finish:
    """Raises if the response was cut off or reports a failure."""
    stated = (response.provider_details or {}).get("finish_reason")
    # The library takes a stream that just ends for a whole one, on some APIs. A model in this process has no URL.
    unconfirmed = response.provider_url and not stated and response.finish_reason in (None, "stop")
    reason = "filtered" if response.finish_reason == "content_filter" else failures.finish_reason(str(stated or ""))
    if reason == "complete":
        reason = failures.finish_reason(response.finish_reason or "")
    if reason == "complete" and (unconfirmed or response.state != "complete"):
        raise failures.cut_off()
    used = response.usage
    counts = {
        "inputTokens": used.input_tokens,
        "outputTokens": used.output_tokens,
        "reasoningTokens": used.output_reasoning_tokens,
        "cachedInputTokens": used.cache_read_tokens,
        "cacheWriteInputTokens": used.cache_write_tokens,
    }
    signed = any(isinstance(part, m.ThinkingPart) and part.signature for part in response.parts)
    usage = {name: count for name, count in counts.items() if count}
    return Finish(reason, usage, _echo(response), call_echoes, signs_prefix and signed)


def _echo(response: m.ModelResponse) -> Json:
    parts: list[m.TextPart | m.ThinkingPart | m.ToolCallPart] = []
    for part in response.parts:
        if isinstance(part, m.TextPart):
            parts.append(replace(part, citations=None))
        elif isinstance(part, m.ToolCallPart):
            parts.append(replace(part, args=None))
        # Reasoning with nothing to vouch for it would be sent back as the assistant's own words.
        elif isinstance(part, m.ThinkingPart) and (part.signature or part.id or part.provider_details):
            parts.append(part)
    if not any(part.id or part.provider_details or isinstance(part, m.ThinkingPart) for part in parts):
        return {}
    origin = {name: getattr(response, name) for name in ("model_name", "provider_name", "canonical_system")}
    return {"parts": PARTS.dump_python(parts, mode="json", exclude_none=True), "origin": origin}
