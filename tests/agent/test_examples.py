"""The docs' examples as written, with the real Pydantic AI and Strands on a scripted Bedrock endpoint."""

import json

import pytest
import strands

from runfeed.adapters.strands import Strands
from runfeed.errors import SetupError
from tests.agent.talk import Talk
from tests.agents.chat import SECRET
from tests.support import bedrock as br
from tests.support.provider import DROP, KEY, SILENCE, Provider, Refusal, calls, delta, ending, fragment, says
from tests.support.servers import DevServer
from tests.support.waiting import until

pytestmark = pytest.mark.slow

FRAMEWORKS = ["with_pydantic_ai", "with_strands"]


@pytest.fixture(scope="module")
def world():
    with (
        Provider() as provider,
        br.BedrockProvider() as aws,
        DevServer("tests.agents.chat_examples:agent", aws.env | provider.env) as server,
    ):
        yield server, provider, aws


@pytest.fixture
def server(world):
    return world[0]


@pytest.fixture
def aws(world):
    world[2].reset()
    yield world[2]
    assert world[2].rejected == []


def uses(*wanted, text=None):
    frames = [
        frame for n, (name, given) in enumerate(wanted, 1) for frame in br.use(n, f"t{n}", name, json.dumps(given))
    ]
    opening = [br.block(0, text=text), br.event("contentBlockStop", contentBlockIndex=0)] if text else []
    return br.answer(*opening, *frames, reason="tool_use")


def spoken(request):
    return [part["text"] for message in request["messages"] for part in message["content"] if "text" in part]


def test_the_shop(server, world):
    talk = Talk(server, "shop")
    world[1].script(calls(("price", {"item": "tea"}), ("price", {"item": "gin"}), ("order", {"item": "tea"})))
    assert talk.say("tea please") == "interrupted"
    assert talk.say(resume=talk.answers(True)) == "succeeded"
    price, refused, order = talk.results()
    assert (price, refused) == ((None, "4"), ("failed", "We sell only tea and coffee."))
    assert json.loads(order[1])["count"] == 1 and json.loads(order[1])["customer"]


def test_a_model_object(server, world):
    assert Talk(server, "tuned").say("hi") == "succeeded"
    assert world[1].requests[-1]["temperature"] == 0.2


def test_agents_of_your_own(server):
    counter, checkout, source = (Talk(server, name) for name in ("counter", "checkout", "with_ag_ui"))
    assert [counter.say(text) for text in ("a", "fail", "b")] == ["succeeded", "asked_to_fail", "succeeded"]
    assert counter.texts() == ["Turn 1. You said: a", "Turn 2. You said: b"]
    assert checkout.say("tea") == "succeeded" and "Done: receipt-" in checkout.texts()[-1]
    assert [source.say(text) for text in "ab"] == ["succeeded"] * 2
    assert source.texts() == ["Message 1.", "Message 3."]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_text_tools_and_several_turns(server, aws, framework):
    talk = Talk(server, framework)
    for city in "Oslo", "Rome":
        aws.script(uses(("weather", {"city": city}), ("weather", {"town": 1}), text="Looking."))
        assert talk.say(f"{city}?") == "succeeded"
    assert talk.errors() == [None, "failed"] * 2 and "city" in talk.results()[1][1]
    assert talk.results()[2][1] == "Rain in Rome" and talk.texts() == ["Looking.", "Hello there."] * 2
    assert talk.http.get(talk.run).json()["usage"] == {"inputTokens": 20, "outputTokens": 10}
    last = aws.requests[-1]
    assert spoken(last) == ["Oslo?", "Looking.", "Hello there.", "Rome?", "Looking."]
    assert last["system"] == [{"text": "Be brief."}] and "Rain in Oslo" in json.dumps(last)
    assert len(aws.requests) == 4 and "Looking." not in server.log()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_stop_and_a_cut_answer(server, aws, framework):
    talk = Talk(server, framework)
    aws.script([br.event("messageStart", role="assistant"), br.block(0, text="So far"), SILENCE])
    talk.start("one")
    talk.events(until="TEXT_MESSAGE_CONTENT")
    talk.stop()
    assert talk.end() == "cancelled"
    until(lambda: aws.abandoned)
    aws.script(
        br.answer(br.block(0, text="Cut"), br.event("contentBlockStop", contentBlockIndex=0), reason="max_tokens")
    )
    assert talk.say("two") == "model_length"
    assert spoken(aws.requests[-1]) == ["one", "So far", "two"] and talk.texts() == ["So far", "Cut"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_filtered_answer_is_no_success_and_its_calls_do_not_run(server, aws, framework):
    talk = Talk(server, framework)
    aws.script(br.answer(*br.use(0, "t", "weather", '{"city": "Oslo"}'), reason="content_filtered"))
    assert (talk.say("go"), talk.errors()) == ("model_filtered", ["incomplete"])


def test_pydantic_ai_approvals(server, aws):
    talk = Talk(server, "with_pydantic_ai")
    aws.script(uses(("book", {"city": "Oslo"}), ("weather", {"city": "Oslo"}), ("book", {"city": "Rome"})))
    assert talk.say("go") == "interrupted"
    assert talk.say(resume=talk.answers(True, False)) == "succeeded"
    assert talk.errors() == [None, None, "denied"] and talk.results()[0][1].startswith("Booked Oslo")
    assert talk.say("thanks") == "succeeded"


def test_pydantic_ai_structured_output(server, aws):
    talk = Talk(server, "structured")
    aws.script(uses(("final_result", {"name": "Oslo"})))
    assert talk.say("go") == "succeeded"
    assert (talk.texts(), talk.errors()) == (['{"name":"Oslo"}'], [None])


def test_a_strands_tools_exception_stays_in_the_log(server, aws):
    talk = Talk(server, "failing")
    aws.script(uses(("fail", {"told": True}), ("fail", {"told": False}), ("nope", {})))
    assert talk.say("go") == "succeeded"
    assert talk.errors() == ["failed"] * 3 and talk.results()[0][1] == "No stock."
    assert SECRET not in json.dumps([talk.events(), aws.requests]) and SECRET in server.log()


def test_a_strands_retry_repeats_no_text(server, aws):
    talk, start = Talk(server, "retrying"), br.event("messageStart", role="assistant")
    throttled = br.exception("throttlingException")
    aws.script([start, throttled], [start, br.block(0, text="Hello th"), throttled])
    assert (talk.say("go"), talk.texts()) == ("model_cut_off", ["Hello th"])


@pytest.mark.parametrize(("agent", "tool"), [("external", "elsewhere"), ("interrupting", "ask")])
def test_what_an_adapter_cannot_resume_fails_and_the_session_goes_on(server, aws, agent, tool):
    talk = Talk(server, agent)
    aws.script(uses((tool, {})))
    assert talk.say("go") == "unsupported"
    assert (talk.errors(), talk.session()["approvals"]) == (["incomplete"], [])
    assert talk.say("next") == "succeeded"


def test_a_strands_agent_is_never_used_twice(server, aws):
    with pytest.raises(SetupError, match="a function that builds"):
        Strands(object.__new__(strands.Agent))
    assert (Talk(server, "twice").say("go"), len(aws.requests)) == ("agent_error", 1)
    assert "must build a new agent" in server.log()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_stream_that_just_ends_is_cut_off(server, aws, framework):
    talk = Talk(server, framework)
    aws.script([br.event("messageStart", role="assistant"), br.block(0, text="The dose is 1")])
    assert (talk.say("go"), talk.texts()) == ("model_cut_off", ["The dose is 1"])


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("how", ["model_filtered", "model_refused"])
def test_a_prompt_that_is_filtered_fails_only_its_own_turn(server, aws, framework, how):
    talk, usual = Talk(server, framework), aws.respond
    stopped = br.answer(br.block(0, text="Blocked."), reason="guardrail_intervened")
    refusal = stopped if how == "model_filtered" else Refusal(400, "No to TURNIP.")
    aws.respond = lambda body: refusal if "TURNIP" in json.dumps(body) else usual(body)
    assert [talk.say(text) for text in ("first", "TURNIP", "hello")] == ["succeeded", how, "succeeded"]
    asked = len(aws.requests)
    assert (talk.say("again"), len(aws.requests)) == ("succeeded", asked + 1)
    assert spoken(aws.requests[-1])[::2] == ["first", "hello", "again"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_overflow_in_new_words_is_survived_after_a_tool_has_run(server, aws, framework):
    talk, usual = Talk(server, framework), aws.respond

    def respond(body):
        if len(json.dumps(body)) > 20_000:
            return Refusal(400, "exceeded model token limit: 8192")
        return uses(("weather", {"city": "x" * 3000})) if spoken(body)[-1] == "go" == last_text(body) else usual(body)

    def last_text(body):
        return body["messages"][-1]["content"][0].get("text")

    aws.respond = respond
    assert [talk.say(text) for text in ("a" * 7500, "b" * 7500, "go", "c" * 7500, "hi")] == ["succeeded"] * 5
    assert talk.results() == [(None, f"Rain in {'x' * 3000}")]
    assert spoken(aws.requests[-1])[-3:] == ["c" * 7500, "Hello there.", "hi"]


def test_a_signature_stays_behind_when_pydantic_ais_model_changes(server, aws):
    talk = Talk(server, "claude")
    thought = [br.block(0, reasoningContent={"text": "Hm"}), br.block(0, reasoningContent={"signature": "SIGNED"})]
    aws.script(br.answer(*thought, *br.use(1, "t", "weather", '{"city": "Oslo"}'), reason="tool_use"))
    assert [talk.say("go"), talk.say("more")] == ["succeeded"] * 2
    talk.agent = "other model"
    assert talk.say("and now") == "succeeded"
    assert ["SIGNED" in json.dumps(request) for request in aws.requests] == [False, True, True, False]


def test_pydantic_ai_is_told_a_denials_reason(server, aws):
    talk = Talk(server, "with_pydantic_ai")
    aws.script(uses(("book", {"city": "Oslo"})))
    assert talk.say("go") == "interrupted"
    resume = talk.answers(False)
    resume[0]["payload"]["reason"] = "make it Thursday"
    assert talk.say(resume=resume) == "succeeded"
    assert "make it Thursday" in json.dumps(aws.requests[-1])


def test_strands_on_chat_completions(server, world):
    talk, provider = Talk(server, "strands on chat"), world[1]
    provider.script([delta(content="The dose is 1"), fragment(0, "a", "fail", '{"told": true}')])
    assert (talk.say("go"), talk.results()) == ("model_cut_off", [])
    provider.script([delta(content="Whole."), *ending("end_turn")])
    assert talk.say("again") == "succeeded"
    for refusal in [{"error": {"type": "invalid_request_error", "message": f"No {KEY}"}}], [DROP]:
        provider.respond = lambda body, refusal=refusal: refusal if "TURNIP" in json.dumps(body) else says("Fine.")
        assert [talk.say(text) == "succeeded" for text in ("TURNIP", "hello", "more")] == [False, True, True]
    provider.reset()
    assert KEY not in server.log()
