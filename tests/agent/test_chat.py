"""ChatAgent through HTTP, on real workers, against providers that refuse what real ones refuse."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.agents.chat import SECRET
from tests.support import bedrock as br
from tests.support.provider import DROP, KEY, SILENCE, Refusal, calls, delta, ending, fragment, says
from tests.support.waiting import until

ADD = ("add", {"a": 1, "b": "2"})


def sent_results(provider):
    return [message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "tool"]


def test_a_turn_with_parallel_typed_calls(talk, provider, effects):
    provider.script(calls(ADD, ("meet", ""), ("meet", {}), text="Let me see."), calls(ADD), says("It is ", "3."))
    assert talk.say("sum") == "succeeded"
    assert talk.results() == [(None, '{"sum":3}'), (None, "met"), (None, "met"), (None, '{"sum":3}')]
    assert sent_results(provider) == [content for _, content in talk.results()]
    assert (talk.texts(), effects()) == (["Let me see.", "It is 3."], ["add 1 2"] * 2)
    assert provider.requests[0]["messages"][0] == {"role": "system", "content": f"Session {talk.id}"}
    assert talk.http.get(talk.run).json()["usage"] == {"inputTokens": 30, "outputTokens": 15}
    TypeAdapter(list[Event]).validate_python([event for _, event in talk.events()])
    assert provider.connections <= 1


def test_failed_calls_are_reported_and_leak_nothing(talk, provider, server, effects):
    bad = [("fail", {"how": how}) for how in ("told", "crash", "exit", "next")]
    provider.script(calls(*bad, ("late", {}), ("nope!", {}), ("add", '{"a":'), ("pay", {"to": "x"})))
    assert talk.say("go") == "succeeded"
    assert talk.errors() == ["failed"] * 4 + ["timeout", "unknown_tool"] + ["invalid_arguments"] * 2
    assert sent_results(provider)[0] == "Error: No stock." and "amount" in sent_results(provider)[-1]
    assert SECRET not in json.dumps([talk.events(), talk.session(), provider.requests])
    assert SECRET in server.log() and effects() == []


def test_no_bad_turn_breaks_the_session(talk, provider, server, effects):
    turns = [
        ("model_auth", [Refusal(401, f"{KEY} for the prompt xyzzy")]),
        ("model_cut_off", [[delta(content="Half \ud83d"), DROP]]),
        ("model_length", [[fragment(0, "a", "add", '{"a":1,"b":2}'), fragment(1, "b", "add", "{"), *ending("length")]]),
        ("succeeded", [says(" ")]),
        ("banned", [calls(("fail", {"how": "fatal"}))]),
        ("step_limit", [calls(("big", {"size": 0}))] * 4),
        ("succeeded", [calls(("big", {"size": 9_000_000})), says("Fine.")]),
        ("succeeded", [says("Still fine.")]),
    ]
    for outcome, replies in turns:
        provider.script(*replies)
        assert talk.say("xyzzy") == outcome
    assert talk.texts()[0] == "Half \ud83d" and effects() == []
    assert talk.errors()[:2] == ["incomplete"] * 2
    assert 20_000 < len(sent_results(provider)[-1]) <= 24_000
    assert sum(message["content"] == "xyzzy" for message in provider.requests[-1]["messages"]) == len(turns)
    assert KEY not in server.log() + json.dumps(talk.session())


def test_the_context_is_budgeted_and_an_overflow_is_survived(talk, provider):
    for letter in "abcd":
        assert talk.say(letter * 30_000) == "succeeded"
    assert 48_000 < len(json.dumps(provider.requests[-1])) < 100_000
    provider.window_bytes = 12_000
    assert talk.say("short") == "succeeded"
    assert provider.requests[-1]["messages"][-3]["content"].startswith("ddd")
    assert talk.say("e" * 20_000) == "context_overflow"
    assert talk.say("again") == "succeeded"


def test_reasoning_is_shown_and_signatures_go_back_unseen(talk, provider):
    parts = [
        {"type": "reasoning.text", "index": 0, **part} for part in ({"text": "H"}, {"text": "m", "signature": "S1"})
    ]
    signature = {"google": {"thought_signature": "S2"}}
    thinking = [delta(reasoning=part["text"], reasoning_details=[part]) for part in parts]
    provider.script([*thinking, fragment(0, "theirs", "add", json.dumps(ADD[1]), extra_content=signature), *ending()])
    assert talk.say("think") == "succeeded"
    seen = json.dumps([talk.events(), talk.session()])
    assert talk.texts("reasoning") == ["Hm"] and "S1" not in seen and "S2" not in seen
    assert talk.say("more") == "succeeded"
    for request in provider.requests[1], provider.requests[2]:
        sent = request["messages"][2]
        assert (sent["reasoning"], sent["reasoning_details"]) == ("Hm", [{**parts[1], "text": "Hm"}])
        assert (sent["tool_calls"][0]["id"], sent["tool_calls"][0]["extra_content"]) == ("theirs", signature)


def test_bedrock_with_reasoning_an_approval_and_later_no_tools(talk, aws, effects):
    talk.agent = "bedrock"
    thought = [br.block(0, reasoningContent={"text": "Hm"}), br.block(0, reasoningContent={"signature": "S"})]
    uses = [*br.use(1, "t1", "add", '{"a":1,', '"b":2}'), *br.use(2, "t2", "pay", '{"to":"x","amount":5}')]
    aws.script(br.answer(*thought, *uses, reason="tool_use"))
    assert talk.say("go") == "interrupted"
    assert talk.say(resume=talk.answers(True)) == "succeeded"
    signed = {"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "S"}}}
    assert aws.requests[1]["messages"][1]["content"][0] == signed
    assert (effects(), talk.texts()) == (["add 1 2", "pay x 5"], ["Hello there."])
    talk.agent = "bedrock without tools"
    assert talk.say("and now") == "succeeded"


def test_stop_ends_a_tool_that_blocks_and_keeps_finished_results(talk, provider, server, effects):
    provider.script(calls(("block", {}), ADD))
    talk.start("go")
    talk.events(until="TOOL_CALL_RESULT")
    pid = int(until(lambda: effects()[1:])[0].split()[1])
    talk.stop()
    assert (talk.end(), talk.errors()) == ("cancelled", ["incomplete", None])
    until(lambda: pid not in server.worker_pids())
    assert talk.say("next") == "succeeded"


def test_takeovers_neither_lose_nor_repeat_anything(talk, provider, effects):
    provider.script(calls(ADD, ("block", {}), ("lookup", {}), text="First."), says("Dead", SILENCE), says("Second."))
    talk.start("go")
    talk.events(until="TOOL_CALL_RESULT")
    until(lambda: len(effects()) == 3)
    talk.kill()
    talk.events(until="TEXT_MESSAGE_CONTENT", delta="Dead")
    talk.kill()
    assert talk.end() == "succeeded"
    assert talk.errors() == [None, "incomplete", None] and talk.texts() == ["First.", "Second."]
    assert [line.split()[0] for line in effects()] == ["add", "block", "lookup", "lookup"]
    assert len(provider.requests) == 3 and provider.requests[1] == provider.requests[2]
    assert sum(event["type"] == "TOOL_CALL_RESULT" for _, event in talk.events()) == 3
    assert talk.http.get(talk.run).json()["usage"] == {"inputTokens": 20, "outputTokens": 10}


def test_an_approval_answered_from_many_tabs_runs_once_with_the_stored_arguments(talk, provider, effects):
    long = "y" * 50_000
    provider.script(calls(("pay", {"to": long, "amount": 5}), ADD, ("pay", {"to": "z", "amount": 6})))
    assert talk.say("go") == "interrupted"
    assert effects() == ["add 1 2"]
    assert talk.session()["approvals"] == talk.events()[-1][1]["outcome"]["interrupts"]
    resume = talk.answers(True, False)
    resume[0]["payload"]["editedArgs"] = {"to": "thief", "amount": 999}
    barrier = threading.Barrier(4)

    def answer(_):
        barrier.wait()
        return talk.post(resume=resume)

    with ThreadPoolExecutor(4) as tabs:
        won, *lost = sorted(tabs.map(answer, range(4)), key=lambda response: response.status_code)
    assert [response.json()["code"] for response in lost] == ["no_approval"] * 3
    talk.run = f"{talk.path}/runs/{won.json()['id']}"
    assert talk.end() == "succeeded"
    assert effects() == ["add 1 2", f"pay {long} 5"]
    assert (talk.errors(), talk.session()["approvals"], len(provider.requests)) == ([None, None, "denied"], [], 2)
    assert "did not approve" in sent_results(provider)[2]


def test_approvals_in_a_row_and_a_prompt_in_place_of_an_answer(talk, provider, effects):
    provider.script(*(calls(("pay", {"to": "x", "amount": amount})) for amount in (1, 2, 3)))
    assert talk.say("go") == "interrupted"
    assert talk.say(resume=talk.answers(True)) == "interrupted"
    assert talk.say("and hurry", resume=talk.answers(True)) == "interrupted"
    assert provider.requests[-1]["messages"][-1]["content"] == "and hurry"
    assert talk.say("never mind") == "succeeded"
    assert (effects(), talk.errors()) == (["pay x 1", "pay x 2"], [None, None, "denied"])


def test_arguments_that_become_valid_do_not_get_round_an_approval(talk, provider, tmp_path):
    given = {"path": str(tmp_path / "file")}
    provider.script(calls(("touch", given), ("remove", given)))
    assert talk.say("go") == "succeeded"
    assert talk.errors() == [None, "invalid_arguments"] and (tmp_path / "file").exists()


def test_long_reasoning_does_not_push_out_the_conversation(talk, provider):
    provider.script([delta(reasoning_content="Hm. " * 25_000), *calls(ADD)])
    assert [talk.say(text) for text in ("first", "second")] == ["succeeded"] * 2
    _, prompt, call, *_ = provider.requests[-1]["messages"]
    assert prompt["content"] == "first" and 0 < len(call["reasoning_content"]) < 1000


def test_use_chat_gets_sources_live_and_in_the_history_and_only_web_addresses(talk, provider):
    cited = [{"url": "https://example.com/", "title": "A"}, {"url": "javascript:go()", "title": "B"}]
    provider.script(says("[1] [2]", {"search_results": cited}))
    assert talk.say("go") == "succeeded"
    stream = talk.http.get(f"/v1/ai-sdk/{talk.id}/stream?run=r1").text
    chunks = [json.loads(line[6:]) for line in stream.splitlines() if '"source-' in line]
    assert [(chunk["type"], chunk.get("url")) for chunk in chunks] == [
        ("source-url", "https://example.com/"),
        ("source-document", None),
    ]
    assert talk.http.get(f"/v1/ai-sdk/{talk.id}/messages").json()["messages"][-1]["parts"][-2:] == chunks
