"""G11: no turn makes the later ones fail, whatever words or status the provider refuses it with."""

import json

import pytest

from tests.support.provider import Refusal, calls, delta, ending, last_prompt, says

ADD = ("add", {"a": 1, "b": 2})
AT_ONCE = {"Retry-After": "0"}
REFUSALS = {
    "a filter's code": Refusal(400, "Blocked by the content management policy."),
    "new words": Refusal(400, "Nein."),
    "words that mislead": Refusal(422, "Cannot take 'what is my credit balance' or 'context length'"),
    "a firewall": Refusal(403, "<html>Forbidden</html>"),
    "a crash": Refusal(500, "Template error", AT_ONCE),
    "an error in the stream": [{"error": {"type": "invalid_request_error", "message": "No."}}],
    "a silent filter": ending("content_filter"),
    "a filter's notice": [delta(content="I cannot help with that."), *ending("content_filter")],
}


def prompts(provider):
    return [message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "user"]


def refusing(provider, is_bad, refusal, otherwise=lambda body: says("Fine.")):
    provider.respond = lambda body: refusal if is_bad(json.dumps(body)) else otherwise(body)


def failures(talk, *texts):
    return [text for text in texts if talk.say(text) != "succeeded"]


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refused_prompt_fails_alone_and_the_rest_is_remembered(talk, provider, refusal):
    refusing(provider, lambda body: "TURNIP" in body, REFUSALS[refusal])
    assert failures(talk, "one", "two", "TURNIP", "three", "four") == ["TURNIP"]
    asked = len(provider.requests)
    assert failures(talk, "five") == [] and len(provider.requests) == asked + 1
    assert prompts(provider) == ["one", "two", "three", "four", "five"]
    assert "TURNIP" in talk.texts("user")


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.slow
def test_a_refused_answer_fails_one_turn_at_most(talk, provider, refusal):
    refusing(provider, lambda body: "TURNIP" in body, REFUSALS[refusal])
    provider.script(says("Fine."), says("Try a TURNIP."))
    assert failures(talk, "one", "two", "three", "four", "five") in ([], ["three"])
    assert prompts(provider)[0] == "one" and talk.texts()[-2:] == ["Fine."] * 2


@pytest.mark.slow
def test_the_model_still_learns_of_a_call_whose_result_was_refused(talk, provider, effects):
    refusing(provider, lambda body: "TURNIP" in body, REFUSALS["new words"])
    provider.script(says("Fine."), calls(("pay", {"to": "TURNIP", "amount": 1})))
    assert [talk.say("one"), talk.say("two")] == ["succeeded", "interrupted"]
    assert talk.say(resume=talk.answers(True)) == "model_refused"
    assert failures(talk, "three") == [] and prompts(provider)[0] == "one"
    sent = provider.requests[-1]["messages"]
    assert [call["function"]["name"] for message in sent for call in message.get("tool_calls", ())] == ["pay"]


@pytest.mark.parametrize("status", [400, 413, 422])
@pytest.mark.slow
def test_an_overflow_in_new_words_keeps_the_newest_turns(talk, provider, status):
    refusing(provider, lambda body: len(body) > 20_000, Refusal(status, "exceeded model token limit: 8192"))
    assert failures(talk, "a" * 7500, "b" * 7500, "c" * 7500, "hi") == []
    assert prompts(provider)[-2:] == ["c" * 7500, "hi"]
    asked = len(provider.requests)
    for number in range(40):
        assert failures(talk, f"{number} " + "x" * 1000) == []
        assert number < 3 or prompts(provider)[-4].startswith(f"{number - 3} ")
    assert len(provider.requests) - asked <= 46


@pytest.mark.slow
def test_a_prompt_that_can_never_be_taken_costs_a_few_requests(talk, provider):
    refusing(provider, lambda body: "TURNIP" in body, REFUSALS["new words"])
    assert failures(talk, *(f"{number} " + "x" * 2000 for number in range(20))) == []
    assert talk.say("TURNIP") == "model_refused" and len(provider.requests) - 20 <= 5
    assert failures(talk, "hi") == [] and len(prompts(provider)) == 21


@pytest.mark.slow
def test_an_outage_costs_no_history(talk, provider):
    assert failures(talk, "one") == []
    provider.respond = lambda body: Refusal(502, headers=AT_ONCE)
    assert failures(talk, "two", "three") == ["two", "three"]
    provider.reset()
    assert failures(talk, "four") == [] and prompts(provider) == ["one", "two", "three", "four"]


@pytest.mark.parametrize(("status", "count"), [(403, 1), (404, 2), (502, 9), (429, 9), (503, 9)])
@pytest.mark.slow
def test_an_outage_that_ends_during_the_smaller_requests_costs_no_history(talk, provider, status, count):
    assert failures(talk, *"abcdefgh") == []
    provider.script(*[Refusal(status, headers=AT_ONCE)] * count)
    assert failures(talk, "i", "j", "k") in ([], ["i"])
    assert prompts(provider) == [*"abcdefghijk"]


@pytest.mark.parametrize("status", [402, 404, 429, 503])
@pytest.mark.slow
def test_a_prompt_that_fails_as_an_outage_would_fails_alone(talk, provider, status):
    refusing(provider, lambda body: "TURNIP" in body, Refusal(status, headers=AT_ONCE))
    assert failures(talk, "one", "TURNIP", "two", "three", "four") == ["TURNIP"]
    assert prompts(provider) == ["one", "two", "three", "four"]


@pytest.mark.slow
def test_a_filters_notice_after_an_approval_fails_only_that_turn(talk, provider):
    refusing(provider, lambda body: "TURNIP" in body, REFUSALS["a filter's notice"])
    provider.script(calls(("pay", {"to": "TURNIP", "amount": 1})))
    assert talk.say("one") == "interrupted"
    assert talk.say(resume=talk.answers(True)) == "model_filtered"
    assert failures(talk, "two") == []


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.slow
def test_reasoning_that_the_server_will_not_take_back_is_left_out(talk, provider, effects, status):
    def answer(body):
        wants_call = body["messages"][-1]["role"] == "user"
        return [delta(reasoning_content="Hm."), *calls(ADD)] if wants_call else says(last_prompt(body))

    refusing(provider, lambda body: "reasoning_content" in body, Refusal(status, "Not known"), answer)
    assert failures(talk, "one", "two", "three") == []
    assert (len(provider.requests), len(effects()), prompts(provider)) == (
        7 + (status == 404),
        3,
        ["one", "two", "three"],
    )

    def lacks_it(body):
        return "tool_calls" in body and "reasoning_content" not in body

    refusing(provider, lacks_it, Refusal(400, "It must be passed back"), answer)
    assert failures(talk, "four") == [] and len(prompts(provider)) == 4


@pytest.mark.slow
def test_a_change_of_model_leaves_its_signatures_behind(talk, provider, aws):
    provider.script([delta(reasoning_details=[{"type": "reasoning.text", "signature": "SIGNED"}]), *calls(ADD)])
    assert failures(talk, "one") == [] and "SIGNED" in json.dumps(provider.requests[-1])
    talk.agent = "bedrock"
    assert failures(talk, "two") == [] and "SIGNED" not in json.dumps(aws.requests) and len(aws.requests) == 1


@pytest.mark.slow
def test_tools_that_fill_the_budget_leave_room_or_are_named_as_the_cause(talk, provider):
    talk.agent = "small budget"
    provider.script(says("Fine."), calls(("big", {"size": 600})))
    assert failures(talk, "one", "two") == []
    assert len(json.dumps(provider.requests[-1]["tools"])) > 700 * 3
    assert prompts(provider) == ["one", "two"] and len(provider.requests[-1]["messages"][-1]["content"]) > 600
    provider.window_bytes = 1500
    assert talk.say("three") == "context_overflow"
    assert "tools and system prompt" in talk.http.get(talk.run).json()["error"]["message"]
