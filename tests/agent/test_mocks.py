"""The vendors' mocks are worth testing against only if real clients can read them and their rules refuse something."""

import asyncio
import copy
import json
from contextlib import asynccontextmanager
from email.message import Message

import pytest
from openai import AsyncOpenAI
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.models.anthropic import AnthropicStaleThinkingBlockWarning
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.tools import ToolDefinition

from tests.support.provider import KEY, Refusal
from tests.support.vendors import VENDORS

pytestmark = pytest.mark.slow

CALLS = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
SOURCES = [("https://example.com/a", "A"), ("https://example.com/b", "B")]
SETTINGS = {"max_tokens": 999, "openai_store": False, "anthropic_cache": True, "bedrock_cache_messages": True}


@pytest.fixture
def vendor(request, monkeypatch):
    with VENDORS[request.param]() as vendor:
        for name, value in vendor.env.items():
            monkeypatch.setenv(name, value)
        yield vendor


every_vendor = pytest.mark.parametrize("vendor", VENDORS, indirect=True)


@asynccontextmanager
async def model_for(vendor):
    if isinstance(vendor, VENDORS["chat"]):
        # OpenAI's own model class does not send `reasoning_details` back.
        async with AsyncOpenAI(base_url=vendor.url, api_key=KEY) as client:
            yield OpenRouterModel("anthropic/claude-sonnet-5.5", provider=OpenRouterProvider(openai_client=client))
    else:
        async with infer_model(vendor.spec) as model:
            yield model


def ask(vendor, *history):
    async def run():
        parameters = ModelRequestParameters(function_tools=[ToolDefinition(name="weather")])
        async with (
            model_for(vendor) as model,
            model_request_stream(
                model, history, model_settings=SETTINGS, model_request_parameters=parameters
            ) as stream,
        ):
            async for _ in stream:
                pass
            return stream.get()

    return asyncio.run(run())


def prompt(text="Hi"):
    return m.ModelRequest([m.UserPromptPart(text)], instructions="Be brief.")


def converse(vendor):
    """A prompt, thinking with two calls, their results, thinking with a text, and another prompt."""
    vendor.script(vendor.answer(thinking="Hm.", calls=CALLS), vendor.answer("It ", "rains.", thinking="So."))
    history = [prompt()]
    history.append(ask(vendor, *history))
    results = [m.ToolReturnPart("weather", "rain", call.tool_call_id) for call in history[1].tool_calls]
    history.append(m.ModelRequest(results, instructions="Be brief."))
    history += [ask(vendor, *history), prompt("Thanks")]
    return [*history, ask(vendor, *history)]


@every_vendor
def test_a_conversation_goes_there_and_back(vendor):
    first, second, third = converse(vendor)[1::2]
    body = vendor.requests[-1]
    assert [(call.tool_name, call.args_as_dict()) for call in first.tool_calls] == CALLS
    assert (first.thinking, second.text, third.text) == ("Hm.", "It rains.", "Hello there.")
    assert vendor.said(body) == [("user", "Hi"), ("assistant", "It rains."), ("user", "Thanks")]
    assert (vendor.results(body), vendor.reasoning(body)) == (["rain", "rain"], list(vendor.issued))
    assert (vendor.system(body), vendor.tools(body), vendor.max_tokens(body)) == ("Be brief.", ["weather"], 999)
    assert 0 == first.usage.cache_read_tokens < second.usage.cache_read_tokens < third.usage.cache_read_tokens
    assert (third.usage.input_tokens, third.usage.output_tokens) == (pytest.approx(len(json.dumps(body)) / 4, 0.2), 5)
    assert len(vendor.issued) == 2 and vendor.key_sent() and not vendor.rejected


@every_vendor
def test_reasons_sources_and_keep_alives_are_read(vendor):
    read_as = {"stop": "stop", "length": "length", "filtered": "content_filter", "malformed": "error"}
    for reason in vendor.reasons:
        vendor.script(vendor.answer("So", vendor.keep_alive or 0, " far", reason=reason))
        assert ask(vendor, prompt()).finish_reason == read_as[reason]
    vendor.script(vendor.answer("Café.", sources=SOURCES))
    citations = [c for part in ask(vendor, prompt()).parts for c in getattr(part, "citations", None) or ()]
    assert [(source.url, source.title) for citation in citations for source in citation.sources] == SOURCES


@every_vendor
def test_errors_are_read(vendor):
    vendor.script(vendor.refusal(403, "Not for you."))
    with pytest.raises(ModelHTTPError, match="Not for you") as caught:
        ask(vendor, prompt())
    assert caught.value.status_code == 403
    for kind, words in {"overloaded": "(?i)overloaded|unable", "invalid": "Invalid"}.items():
        vendor.script([*vendor.begun("So far"), vendor.stream_error(kind)])
        with pytest.raises(ModelAPIError, match=words):
            ask(vendor, prompt())


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_stale_thinking_is_dropped_on_request(vendor):
    history = [prompt("Edited"), *converse(vendor)[1:-1]]
    with pytest.warns(AnthropicStaleThinkingBlockWarning):
        response = ask(vendor, *history)
    assert len(response.provider_details["input_transformations"]) == 2 and len(vendor.rejected) == 1


GONE = object()
BOUND = "bound to a different conversation"
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
CACHE_POINT = {"cachePoint": {"type": "default"}}
BINDING = {"type": "adaptive", "block_binding": {}}
# Words of the refusal (None if the request is accepted), then edits to the last request of `converse`.
RULES = {
    "chat": [
        ("is blank", {"messages.1.content": " "}),
        ("no result", {"messages.3": GONE}),
        ("/v1/responses", {"model": "gpt-5.6"}),
        (BOUND, {"messages.0.content": "Edited"}),
        ("Invalid `signature`", {"messages.2.reasoning_details.0.signature": "forged"}),
    ],
    "responses": [
        ("store must be false", {"store": GONE}),
        ("Previous response", {"previous_response_id": "resp_1"}),
        ("input is empty", {"input": []}),
        ("not persisted", {"input.1.encrypted_content": GONE}),
        ("could not be verified", {"input.1.encrypted_content": "forged"}),
        ("following item", {"input.7": GONE}),
        ("'reasoning' item", {"input.1": GONE}),
        ("Duplicate", {"input.2.id": "fc_1", "input.3.id": "fc_1"}),
        ("No tool output", {"input.4": GONE}),
        ("No tool call", {"input.2": GONE}),
        ("too long", {"input.2.call_id": "x" * 65}),
    ],
    "anthropic": [
        ("Field required", {"max_tokens": GONE}),
        ("output tokens", {"max_tokens": 128_001}),
        ("non-empty", {"messages.4.content": []}),
        ("non-whitespace", {"messages.4.content": " "}),
        ("first message", {"messages.0": GONE}),
        ("prefill", {"messages.4": GONE}),
        ("immediately after", {"messages.2.content.0": {"type": "text", "text": "x"}}),
        ("unexpected `tool_use_id`", {"messages.1.content.1": GONE}),
        ("match pattern", {"messages.1.content.1.id": "a.b"}),
        ("ids must be unique", {"messages.1.content.1.id": "a", "messages.1.content.2.id": "a"}),
        ("names must be unique", {"tools": [{"name": "a"}] * 2}),
        ("maximum of 4", {"system": [MARKED] * 4}),
        ("thinking.type.enabled", {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
        ("tool_choice", {"tool_choice": {"type": "any"}}),
        ("temperature", {"temperature": 0}),
        ("Extra inputs", {"thinking": BINDING}),
        ("Invalid `signature`", {"messages.1.content.0.signature": "forged"}),
        ("Invalid `signature`", {"messages.1.content.0.thinking": "Edited"}),
        (BOUND, {"system": "Edited"}),
        (BOUND, {"tools.0.description": "Edited"}),
        (BOUND, {"messages.2.content.0.content": "Edited"}),
        (None, {"messages.0.content.0.cache_control": {"type": "ephemeral"}}),
        (None, {"messages.1.content.0": GONE}),
    ],
    "google": [
        ("not specified", {"contents": []}),
        ("valid role", {"contents.1.role": "assistant"}),
        ("must not be empty", {"contents.0.parts": []}),
        ("oneof", {"contents.0.parts.0.text": ""}),
        ("Corrupted", {"contents.1.parts.1.thoughtSignature": "forged"}),
        ("number of function response", {"contents.2.parts.0": GONE}),
        ("missing a thought_signature", {"contents.1.parts.1.thoughtSignature": GONE, "contents.4": GONE}),
        (None, {"contents.1.parts.1.thoughtSignature": "skip_thought_signature_validator", "contents.4": GONE}),
        (None, {"contents.1.parts.1.thoughtSignature": GONE}),
    ],
    "bedrock": [
        ("output tokens", {"inferenceConfig.maxTokens": 128_001}),
        ("is blank", {"messages.4.content.0.text": " "}),
        ("alternate", {"messages.0": GONE}),
        ("do not match", {"messages.2.content.0": GONE}),
        *(
            (words, {"messages.1.content.1.toolUse.toolUseId": id, "messages.2.content.0.toolResult.toolUseId": id})
            for words, id in [("match pattern", "a b"), ("equal to 64", "x" * 65)]
        ),
        ("maximum of 4", {"system": [{"text": "x"}, CACHE_POINT] * 4}),
        ("nothing available to cache", {"toolConfig.tools.0": CACHE_POINT}),
        ("Extra inputs", {"additionalModelRequestFields": {"thinking": BINDING}}),
        ("Invalid `signature`", {"messages.1.content.0.reasoningContent.reasoningText.signature": GONE}),
        (BOUND, {"system.0.text": "Edited"}),
        (None, {"inferenceConfig": GONE}),
    ],
}


def edited(body, edits):
    body = copy.deepcopy(body)
    for path, value in edits.items():
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = body
        for step in steps:
            holder = holder[step]
        if value is GONE:
            del holder[last]
        else:
            holder[last] = value
    return body


@pytest.mark.parametrize(("vendor", "rules"), RULES.items(), indirect=["vendor"], ids=list(RULES))
def test_each_rule_refuses_a_request_that_breaks_it(vendor, rules):
    converse(vendor)
    path, headers, body = vendor.paths[-1], vendor.headers[-1], vendor.requests[-1]
    for words, edits in [*rules, ("not valid JSON", {"user": "\ud800"}), (None, {})]:
        reply = vendor.reply_to(path, headers, json.dumps(edited(body, edits)))
        if words:
            assert isinstance(reply, Refusal) and reply.status == 400, edits
            assert words in vendor.rejected.pop()
        assert not vendor.rejected, edits
    assert vendor.reply_to(path, Message(), json.dumps(body)).status in (401, 403)
    assert vendor.reply_to("/elsewhere", headers, json.dumps(body)).status == 404


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_thinking_cannot_be_left_out_from_the_middle(vendor):
    history = converse(vendor)[:-1]
    vendor.script(vendor.answer("Welcome.", thinking="Ah."))
    ask(vendor, *history, ask(vendor, *history), prompt("Bye"))
    with pytest.raises(ValueError, match=BOUND):
        vendor.check(edited(vendor.requests[-1], {"messages.3.content.0": GONE}))


@pytest.mark.parametrize("vendor", ["anthropic"], indirect=True)
def test_claude_caches_only_up_to_a_marker(vendor):
    plain = {"system": "Be brief.", "messages": [{"role": "user", "content": "Hi"}]}
    assert [vendor.usage(plain).read for _ in range(2)] == [0, 0]
    first, second = (vendor.usage(plain | {"system": [MARKED]}) for _ in range(2))
    assert first.read == 0 < first.written == second.read < second.total
