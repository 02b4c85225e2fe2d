"""The models against loopback servers that misbehave as real ones do."""

import asyncio
import json
import random
import time
from email.utils import formatdate

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from runfeed.errors import AgentError, SetupError
from runfeed.models import load_model, retries
from runfeed.models.base import Call, CallDelta, Message, Reasoning, Request, Text
from runfeed.models.bedrock import Bedrock
from runfeed.models.openai import OpenAI
from runfeed.models.sse import event_data
from runfeed.settings import Settings
from tests.support import bedrock as br
from tests.support.model_clients import run_and_close
from tests.support.provider import DONE, DROP, KEY, SILENCE, Provider, Refusal, delta, ending, fragment, says
from tests.support.servers import free_port

PROMPT = "a private prompt"
REQUEST = Request("", [Message("user", PROMPT)])


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def aws(monkeypatch):
    with br.BedrockProvider() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.origin)
        monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
        yield server


def openai(provider, **settings):
    return OpenAI("test", base_url=provider.url, api_key=KEY, settings=Settings(**{"model_retries": 0, **settings}))


def bedrock(name="test.model-v1:0", **settings):
    return Bedrock(name, settings=Settings(**{"model_retries": 0, **settings}))


async def gather(model, request=REQUEST):
    return [piece async for piece in retries.answer(model, request, model._settings.model_retries)]


def ask(model, request=REQUEST):
    return run_and_close(gather(model, request))


def failure(model):
    with pytest.raises(AgentError) as caught:
        ask(model)
    return caught.value


def text(pieces, kind=Text):
    return "".join(piece.delta for piece in pieces if isinstance(piece, kind))


def made_calls(pieces):
    found = {}
    for piece in pieces:
        if isinstance(piece, CallDelta):
            found.setdefault(piece.number, [piece.name, ""])[1] += piece.delta
    return [(name, json.loads(arguments or "{}")) for name, arguments in found.values()]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_survive_reads_that_split_anywhere(end):
    odd = "a\u2028b\u2029c\x85d\x0be\x0cf\x1cg😀"
    lines = ["\ufeffdata: 1", "", ": comment", "", "event: x", f"data:{odd}", "data: two", "", "data: 3", "data: cu"]
    source, rng = end.join(lines).encode(), random.Random(1)

    async def split(cuts):
        async def reads():
            for start, stop in zip([0, *cuts], [*cuts, len(source)], strict=True):
                yield source[start:stop]

        return [data.decode() async for data in event_data(reads())]

    for count in range(len(source)):
        assert asyncio.run(split(sorted(rng.sample(range(len(source)), count)))) == ["1", f"{odd}\ntwo", "3"]


def test_odd_chunks_and_late_usage(provider):
    raw = 'data: {"choices":[{"delta":{"content":"a\u2028😀"}}]}\r\n\r\n'.encode()
    odd = [b": ping\n\n", {}, {"choices": []}, {"choices": None}, {"choices": [{}]}, {"choices": [{"delta": None}]}]
    provider.script([*odd, delta(content=None), raw[:-10], raw[-10:], b"data:\n\n", *says("\ud83d", "b")])
    pieces = ask(openai(provider))
    assert text(pieces) == "a\u2028😀\ud83db"
    assert pieces[-1].usage == {"inputTokens": 10, "outputTokens": 5}
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"


A, B = '{"n":1}', '{"n":2}'
DIALECTS = {
    "interleaved": [(0, "a", "f", '{"n"'), (1, "b", "f", '{"n"'), (0, None, None, ":1}"), (1, None, None, ":2}")],
    "no index": [(None, "a", "f", '{"n"'), (None, None, None, ":1}"), (None, "b", "f", B)],
    "ids only": [(None, "a", "f", ""), (None, "b", "f", ""), (None, "a", None, A), (None, "b", None, B)],
    "no id": [(0, None, "f", A), (1, None, "f", B)],
    "neither": [(None, None, "f", '{"n"'), (None, None, None, ":1}"), (None, None, "f", B)],
    "index reused": [(0, "a", "f", A), (0, "b", "f", '{"n"'), (0, None, None, ":2}")],
    "id reused": [(0, "a", "f", A), (1, "a", "f", B)],
    "both reused": [(0, "a", "f", A), (0, "a", "f", B)],
    "both reused, name first": [(0, "a", "f", ""), (0, None, None, A), (0, "a", "f", ""), (0, None, None, B)],
    "name repeated": [(0, "a", "f", '{"n"'), (0, "a", "f", ":1}"), (0, "a", "f", ""), (1, "b", "f", B)],
    "id on each fragment": [(0, "a", "f", '{"n"'), (0, "x", None, ":1}"), (1, "b", "f", B)],
    "blank fields": [(0, "a", "f", '{"n"'), (0, "", "", ":1}"), (1, "b", "f", B), (1, "", "", "")],
    "name last": [(0, "a", None, A), (0, None, "f", None), (1, "b", "f", B)],
    "objects": [(0, "a", "f", {"n": 1}), (1, "b", "f", {"n": 2})],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_tool_call_dialects(provider, dialect):
    provider.script([fragment(*part) for part in DIALECTS[dialect]] + ending("stop"))
    assert made_calls(ask(openai(provider))) == [("f", {"n": 1}), ("f", {"n": 2})]


def test_a_name_in_fragments_and_calls_without_arguments(provider):
    provider.script([fragment(0, "a", "get_"), fragment(0, None, "time"), fragment(1, "b", "now", ""), *ending()])
    assert made_calls(ask(openai(provider))) == [("get_time", {}), ("now", {})]


@pytest.mark.parametrize("tail", [[DONE], [delta("stop")], [delta("stop"), DROP], [DONE, SILENCE]])
def test_either_mark_of_the_end_is_enough(provider, tail):
    provider.script([delta(content="hi"), *tail])
    assert ask(openai(provider))[-1].reason == "complete"


def test_a_server_that_does_not_stream(provider):
    provider.content_type = "application/json"
    provider.script([json.dumps({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}).encode()])
    assert text(ask(openai(provider))) == "hi"


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        ([], "model_cut_off"),
        ([DROP], "model_cut_off"),
        ([b'data: {"choi'], "model_cut_off"),
        ([b"data: <html>\n\n"], "model_protocol"),
        ([b"data: [1]\n\n"], "model_protocol"),
        ([{"error": {"message": PROMPT, "code": 502}}, DONE], "model_unavailable"),
        ([{"error": PROMPT}], "model_unavailable"),
        ([delta("error"), DONE], "model_unavailable"),
        ([SILENCE], "model_timeout"),
    ],
)
def test_a_broken_answer_fails_and_is_not_asked_for_again(provider, tail, code):
    provider.script([delta(content="hi"), *tail])
    error = failure(openai(provider, model_retries=3, model_silence_seconds=0.2 if SILENCE in tail else 30))
    assert (error.code, len(provider.requests)) == (code, 1)
    assert PROMPT not in error.message


def test_keep_alive_comments_do_not_hide_a_silence(provider):
    provider.script(says(*[b": keep-alive\n\n", 0.02] * 100, "late"))
    assert failure(openai(provider, model_silence_seconds=0.3)).code == "model_timeout"


@pytest.mark.parametrize(
    ("status", "said", "code"),
    [
        (400, "", "model_refused"),
        (400, "maximum context length is 8192", "context_overflow"),
        (401, "", "model_auth"),
        (404, "", "model_not_found"),
        (429, "insufficient_quota", "model_quota"),
        (429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000", "context_overflow"),
        (307, "", "model_refused"),
    ],
)
def test_a_refusal_is_final_and_quotes_nothing(provider, status, said, code):
    provider.script(Refusal(status, f"{said} {KEY} {PROMPT}"))
    error = failure(openai(provider, model_retries=3))
    assert (error.code, len(provider.requests)) == (code, 1)
    assert KEY not in error.message and PROMPT not in error.message


@pytest.fixture
def waits(monkeypatch):
    asked, sleep = [], asyncio.sleep

    async def record(seconds):
        if seconds:
            asked.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", record)
    return asked


def test_failures_before_the_first_token_are_retried(provider, waits):
    provider.script(
        Refusal(429, headers={"Retry-After": "7"}),
        Refusal(503, headers={"Retry-After": formatdate(time.time() + 50, usegmt=True)}),
        Refusal(500, headers={"Retry-After": "soon"}),
        [DROP],
        [delta(role="assistant", content=""), {"error": {"type": "rate_limit_error"}}],
    )
    assert text(ask(openai(provider, model_retries=5))) == "Hello there."
    assert len(waits) == 5 and waits[0] == 7 and 20 < waits[1] <= 50


def test_retries_end(provider, waits):
    provider.respond = lambda body: Refusal(500)
    assert (failure(openai(provider, model_retries=2)).code, len(provider.requests)) == ("model_unavailable", 3)
    provider.respond = lambda body: Refusal(429, headers={"Retry-After": "3600"})
    assert (failure(openai(provider, model_retries=2)).code, len(provider.requests)) == ("model_rate_limited", 4)
    provider.url = f"http://127.0.0.1:{free_port()}"
    assert failure(openai(provider)).code == "model_unreachable"


def test_answers_share_a_connection(provider, aws):
    async def thrice(model):
        for _ in range(3):
            await gather(model)

    provider.respond = lambda body: [delta(content="hi"), delta("stop"), DONE]
    for server, model in (provider, openai(provider)), (aws, bedrock()):
        run_and_close(thrice(model))
        assert (len(server.requests), server.connections) == (3, 1)


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
def test_base_urls_and_keys_as_people_type_them(provider, monkeypatch, suffix):
    monkeypatch.setenv("OPENAI_BASE_URL", f" {provider.url}{suffix}?v=1\n")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    ask(OpenAI("llama3:8b", options={"temperature": 0, "stream_options": None}))
    assert provider.paths == ["/v1/chat/completions?v=1"]
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert provider.requests[0].keys() == {"model", "messages", "stream", "temperature"}


def test_settings_that_cannot_work_name_the_cause(provider):
    for spec in "gpt", "openai:", "demo:x":
        with pytest.raises(SetupError, match="RUNFEED_MODEL"):
            load_model(spec, Settings())
    with pytest.raises(SetupError, match="OPENAI_BASE_URL"):
        OpenAI("x", base_url="localhost:8080")
    assert failure(OpenAI("x", base_url=provider.url, api_key="sk-a\nb")).code == "model_auth"
    assert not provider.requests


@pytest.mark.parametrize("setting", ["model_key_parameter", "model_key_secret"])
def test_a_stored_key_is_read_late_and_again_when_refused(provider, ministack, monkeypatch, setting):
    monkeypatch.setenv("AWS_ENDPOINT_URL", ministack)
    ssm, secrets = (boto3.client(name, endpoint_url=ministack) for name in ("ssm", "secretsmanager"))
    name = f"/runfeed/{setting}"
    model = OpenAI("test", base_url=provider.url, settings=Settings(**{setting: name}))
    assert "NotFound" in failure(model).message
    secrets.create_secret(Name=name, SecretString="none")
    for key in "old", "new":
        ssm.put_parameter(Name=name, Value=key, Type="SecureString", Overwrite=True)
        secrets.put_secret_value(SecretId=name, SecretString=key)
        ask(model)
    provider.script(Refusal(401))
    ask(model)
    assert [headers["Authorization"] for headers in provider.headers] == ["Bearer old"] * 3 + ["Bearer new"]


def test_bedrock_frames_split_anywhere(aws):
    whole = b"".join(
        br.answer(
            br.block(0, reasoningContent={"text": "Hm"}),
            br.block(0, reasoningContent={"signature": "sig"}),
            br.block(1, reasoningContent={"redactedContent": "QUJD"}),
            br.block(2, text="é😀"),
            *br.use(3, "t1", "f", '{"n"', ":1}"),
            *br.use(4, "t2", "now"),
            reason="tool_use",
        )
    )
    aws.script([whole[start : start + 7] for start in range(0, len(whole), 7)])
    pieces = ask(bedrock())
    assert (text(pieces), text(pieces, Reasoning)) == ("é😀", "Hm")
    assert made_calls(pieces) == [("f", {"n": 1}), ("now", {})]
    calls = (Call("t1", "f", "{}", "1"), Call("t2", "now", "{}", "2"))
    ask(bedrock(), Request("", [*REQUEST.messages, Message("assistant", "é😀", calls, pieces[-1].echo)]))
    sent = [part.get("reasoningContent") for part in aws.requests[1]["messages"][1]["content"][:2]]
    assert sent == [{"reasoningText": {"text": "Hm", "signature": "sig"}}, {"redactedContent": "QUJD"}]
    assert pieces[-1].usage == {"inputTokens": 10, "outputTokens": 5}


def test_bedrock_is_called_as_boto3_calls_it(aws):
    arn = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.test.model-v1:0"
    ask(bedrock(arn))
    client = boto3.Session().client("bedrock-runtime", endpoint_url=aws.origin)
    events = list(client.converse_stream(modelId=arn, **aws.requests[0])["stream"])
    assert events[1]["contentBlockDelta"]["delta"] == {"text": "Hello there."}
    assert aws.paths[0] == aws.paths[1]
    ours, theirs = (headers["Authorization"] for headers in aws.headers)
    assert ours.split(",")[0].split("/")[2:] == theirs.split(",")[0].split("/")[2:]

    sent = {name: aws.headers[0][name] for name in ours.split("SignedHeaders=")[1].split(",")[0].split(";")}
    body = json.dumps(aws.requests[0]).encode()
    request = AWSRequest("POST", aws.origin + aws.paths[0], sent, body)
    request.context["timestamp"] = sent["x-amz-date"]
    signer = SigV4Auth(Credentials("dummy", "dummy"), "bedrock", "us-east-1")
    assert ours.endswith(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))


@pytest.mark.parametrize(
    ("tail", "code"),
    [
        ([], "model_cut_off"),
        ([br.block(0, text="x")[:20], DROP], "model_cut_off"),
        ([br.block(0, text="x")[:-1] + b"?"], "model_protocol"),
        ([br.exception("modelStreamErrorException", PROMPT)], "model_unavailable"),
        ([br.exception("throttlingException", "Too many tokens, please wait")], "model_rate_limited"),
        ([br.exception("validationException", "Input is too long for requested model.")], "context_overflow"),
    ],
)
def test_bedrock_errors_mid_stream(aws, tail, code):
    aws.script([br.block(0, text="hi"), *tail])
    error = failure(bedrock(model_retries=3))
    assert (error.code, len(aws.requests)) == (code, 1)
    assert PROMPT not in error.message


def test_bedrock_retries_throttling_and_reports_length(aws, waits):
    cut = br.answer(br.block(0, text="hi"), reason="max_tokens")
    aws.script(Refusal(429), [br.exception("throttlingException")], cut)
    assert ask(bedrock(model_retries=2))[-1].reason == "length"
