"""What the docs promise of a model, on each vendor's API: through HTTP, on real workers, against strict mocks."""

import json

import pytest

from tests.agent.talk import Talk
from tests.support.provider import DROP, KEY, SILENCE
from tests.support.servers import DevServer
from tests.support.vendors import VENDORS
from tests.support.vendors.shared import REQUEST_ID
from tests.support.waiting import until

pytestmark = pytest.mark.slow

ADD = ("add", {"a": 1, "b": 2})
SILENCE_SECONDS = 3
BOTH = pytest.mark.parametrize("agent", ["configured", "model object"])


@pytest.fixture(scope="module", params=VENDORS)
def world(request, tmp_path_factory):
    notes = tmp_path_factory.mktemp("vendor") / "effects"
    notes.touch()
    settings = {"RUNFEED_MODEL_RETRIES": 1, "RUNFEED_MODEL_SILENCE_SECONDS": SILENCE_SECONDS}
    env = {"CHAT_EFFECTS": notes, "RUNFEED_LEASE_SECONDS": 4, "RUNFEED_DEV_LOGS": "json", **settings}
    with VENDORS[request.param]() as vendor, DevServer("tests.agents.chat:agent", vendor.env | env) as server:
        yield server, vendor, None, notes


@pytest.fixture
def vendor(provider):
    return provider


def usage(talk):
    return talk.http.get(talk.run).json()["usage"]


def prompts(vendor):
    return [text for role, text in vendor.said(vendor.requests[-1]) if role == "user"]


def test_reasoning_calls_an_approval_and_a_later_turn(talk, vendor, effects, server):
    wanted = [ADD, ("pay", {"to": "x", "amount": 5})]
    vendor.script(vendor.answer("Let me ", "see.", thinking="Hm.", calls=wanted), vendor.answer("It is ", "3."))
    assert talk.say("go") == "interrupted"
    assert talk.say(resume=talk.answers(True)) == "succeeded"
    assert talk.say("thanks") == "succeeded"
    assert (effects(), talk.texts("reasoning")) == (["add 1 2", "pay x 5"], ["Hm."])
    assert talk.texts() == ["Let me see.", "It is 3.", "Hello there."]
    first, second, third = vendor.requests
    assert vendor.system(first) == f"Session {talk.id}" and "add" in vendor.tools(first)
    assert len(vendor.results(third)) == 2 and "paid x 5" in vendor.results(third)[1]
    signatures = vendor.reasoning(second)
    assert signatures and set(signatures) <= vendor.issued.keys() and vendor.reasoning(third) == signatures
    assert signatures[0] not in json.dumps([talk.session(), talk.events()])
    assert (vendor.max_tokens(first) or 32_000) >= 32_000
    assert 0 < usage(talk)["cachedInputTokens"] <= usage(talk)["inputTokens"]
    assert "Warning" not in server.log()


def test_a_model_object_calls_tools(talk, vendor, effects):
    talk.agent = "model object"
    vendor.script(vendor.answer(thinking="Hm.", calls=[ADD]))
    assert [talk.say("go"), talk.say("more")] == ["succeeded"] * 2
    assert (effects(), talk.texts()) == (["add 1 2"], ["Hello there."] * 2)


def test_a_takeover_asks_again_with_the_same_request(talk, vendor, effects):
    vendor.script(vendor.answer(thinking="Hm.", calls=[ADD]), [*vendor.begun("Dead"), SILENCE])
    talk.start("go")
    talk.events(until="TEXT_MESSAGE_CONTENT")
    talk.kill()
    assert (talk.end(), talk.texts(), effects()) == ("succeeded", ["Hello there."], ["add 1 2"])
    assert vendor.requests[1] == vendor.requests[2]


@BOTH
@pytest.mark.parametrize("seen", ["", "So far"])
def test_stop_closes_a_silent_providers_connection(talk, server, vendor, agent, seen):
    talk.agent = agent
    vendor.script([*vendor.begun(seen), SILENCE] if seen else [SILENCE])
    talk.start("go")
    until(lambda: vendor.requests)
    if seen:
        talk.events(until="TEXT_MESSAGE_CONTENT")
    workers = {worker["pid"] for worker in server.workers() if worker["job"]}
    talk.stop()
    assert talk.end() == "cancelled"
    until(lambda: vendor.abandoned)
    assert talk.texts() == ([seen] if seen else [])
    assert (talk.say("next"), len(vendor.requests)) == ("succeeded", 2)
    assert workers and workers <= set(server.worker_pids()), "it was the worker's exit that closed the connection"


@BOTH
def test_a_cut_answer_is_never_a_success(server, vendor, agent):
    endings = [
        ("model_cut_off", vendor.begun("The dose is 1")),
        ("model_cut_off", [*vendor.begun("The dose is 1"), DROP]),
        ("model_unavailable", [*vendor.begun("The dose is 1"), vendor.stream_error("overloaded")]),
        ("model_length", vendor.answer("The dose is 1", calls=[ADD], reason="length")),
        ("model_filtered", vendor.answer("The dose is 1", reason="filtered")),
    ]
    for code, reply in endings:
        talk = Talk(server, agent)
        vendor.script(reply)
        assert (talk.say("go"), talk.texts()) == (code, ["The dose is 1"])
        assert set(talk.errors()) <= {"incomplete"}
    assert len(vendor.requests) == len(endings)


def test_silence_times_out_even_with_keep_alives(talk, vendor):
    pings = [vendor.keep_alive, 0.1] * 20 * SILENCE_SECONDS if vendor.keep_alive else [SILENCE]
    vendor.script([*vendor.begun("So far"), *pings])
    assert talk.say("go") == "model_timeout"
    until(lambda: vendor.abandoned)


@BOTH
def test_there_is_one_retry_policy(server, vendor, agent):
    soon = {"Retry-After": "0"}
    for code, reply in (
        ("model_rate_limited", vendor.refusal(429, "Slow down.", headers=soon)),
        ("model_unavailable", vendor.refusal(500, "Oops.", headers=soon)),
        ("model_cut_off", [DROP]),
    ):
        vendor.reset()
        vendor.respond = lambda body, reply=reply: reply
        assert (Talk(server, agent).say("go"), len(vendor.requests)) == (code, 2)
    vendor.reset()
    vendor.script(vendor.refusal(503, "Busy.", headers=soon))
    assert Talk(server, agent).say("go") == "succeeded"


def test_an_empty_or_malformed_answer_is_asked_for_again_and_then_fails(server, vendor):
    for code, reason in ("model_empty", "stop"), ("model_malformed", "malformed"):
        if reason in vendor.reasons:
            vendor.reset()
            vendor.respond = lambda body, reason=reason: vendor.answer(thinking="Hm.", reason=reason)
            assert (Talk(server, "configured").say("go"), len(vendor.requests)) == (code, 2)


def test_sources_are_in_the_stream_and_the_history(talk, vendor):
    vendor.script(vendor.answer("It rains [1].", sources=[("https://example.com/a", "Forecast")]))
    assert talk.say("go") == "succeeded"
    sources = {"sources": [{"url": "https://example.com/a", "title": "Forecast"}]}
    assert talk.events(until="TEXT_MESSAGE_END")[-1][1]["metadata"] == sources
    assert talk.session()["messages"][-1]["metadata"] == sources


def test_the_log_says_why_and_quotes_nothing(talk, vendor, server):
    vendor.script(vendor.refusal(400, f"Bad {KEY} near xyzzy", param="messages[0].content"))
    assert talk.say("xyzzy") == "model_refused"
    lines = [json.loads(line) for line in server.log().splitlines() if "request to the model failed" in line]
    assert lines[-1]["provider_status"] == 400 and (lines[-1].get("provider_type") or lines[-1]["provider_code"])
    assert lines[-1].get("provider_request_id") == (None if vendor.spec.startswith("google") else REQUEST_ID)
    assert lines[-1].get("provider_parameter") == ("messages[0].content" if "openai" in vendor.spec else None)
    assert KEY not in server.log() and "xyzzy" not in server.log()


def test_signed_reasoning_outlasts_a_trimmed_window_and_a_new_system_prompt(talk, vendor):
    for number in range(14):
        vendor.script(vendor.answer(thinking=f"Hm {number}.", calls=[("big", {"size": 8000})]))
        assert talk.say(f"turn {number}") == "succeeded"
    assert "turn 0" not in prompts(vendor) and vendor.reasoning(vendor.requests[-1])
    talk.agent = "other prompt"
    assert (talk.say("more"), len(vendor.requests)) == ("succeeded", 29)


def test_a_filtered_prompt_fails_only_its_own_turn(talk, vendor):
    blocked = vendor.answer("Blocked.", reason="filtered")
    vendor.respond = lambda body: blocked if "TURNIP" in json.dumps(body) else vendor.answer("Fine.")
    assert [talk.say(text) for text in ("first", "TURNIP", "hello")] == ["succeeded", "model_filtered", "succeeded"]
    assert prompts(vendor) == ["first", "hello"]


def test_an_overflow_is_shortened_and_answered(talk, vendor):
    vendor.window_bytes = 24_000
    assert [talk.say(text) for text in ("a" * 7500, "b" * 7500, "c" * 7500, "hi")] == ["succeeded"] * 4
    assert prompts(vendor)[-2:] == ["c" * 7500, "hi"]


def test_most_of_a_long_chats_input_is_read_from_the_cache(talk, vendor):
    vendor.respond = lambda body: vendor.answer("An answer. " * 270)
    totals = []
    for number in range(100):
        assert talk.say(f"Question {number}. " * 40) == "succeeded"
        totals.append(usage(talk))
    cached, sent = (sum(each.get(name, 0) for each in totals) for name in ("cachedInputTokens", "inputTokens"))
    sizes = [len(json.dumps(body)) for body in vendor.requests[20:]]
    print(f"\n{vendor.spec}: {cached / sent:.1%} cached, requests of {min(sizes):,} to {max(sizes):,} bytes")
    assert cached / sent >= 0.85 and min(sizes) >= 48_000 and max(sizes) < 110_000
