"""What an answer to an approval means, on the native route and on AG-UI's."""

import pytest

from tests.support.provider import calls

pytestmark = pytest.mark.slow

PAY = ("pay", {"to": "x", "amount": 5})
OUTCOMES = [
    ({}, "runs"),
    ({"payload": True}, "runs"),
    ({"payload": {"approved": True}, "metadata": {"by": "ann"}}, "runs"),
    ({"payload": None}, "denied"),
    ({"payload": {}}, "denied"),
    ({"payload": {"approved": "false"}}, "denied"),
    ({"payload": {"approved": 1}}, "denied"),
    ({"payload": {"Approved": True}}, "denied"),
    ({"payload": "no"}, "denied"),
    ({"metadata": {"approved": False}}, "denied"),
    ({"status": "cancelled", "payload": True}, "denied"),
    ({"approved": False}, 422),
    ({"approved": False, "payload": True}, 422),
    ({"Payload": {"approved": False}}, 422),
]


@pytest.mark.parametrize("route", ["native", "ag-ui"])
@pytest.mark.parametrize(("fields", "outcome"), OUTCOMES, ids=str)
def test_only_a_plain_yes_runs_a_guarded_tool(talk, provider, effects, route, fields, outcome):
    provider.script(calls(PAY))
    assert talk.say("go") == "interrupted"
    resume = [{"interruptId": talk.session()["approvals"][0]["id"], "status": "resolved", **fields}]
    if route == "native":
        response = talk.post(resume=resume)
    else:
        body = {"threadId": talk.id, "runId": "r2", "resume": resume, "forwardedProps": {"agent": talk.agent}}
        response = talk.http.post("/v1/ag-ui", json=body)
    if outcome == 422:
        assert (response.status_code, len(talk.session()["approvals"])) == (422, 1)
    else:
        talk.run = f"{talk.path}/runs/r2"
        assert (talk.end(), talk.errors()) == ("succeeded", [None if outcome == "runs" else "denied"])
    assert effects() == (["pay x 5"] if outcome == "runs" else [])


@pytest.mark.parametrize(
    "fields",
    [
        {"status": "resolved", "payload": {"approved": False, "reason": "make it Thursday"}},
        {"status": "resolved", "payload": "make it Thursday"},
        {"status": "resolved", "reason": "make it Thursday"},
        {"status": "cancelled", "reason": "make it Thursday"},
        None,
    ],
    ids=lambda fields: str(fields or "useChat"),
)
def test_a_denials_reason_reaches_the_model(talk, provider, effects, fields):
    provider.script(calls(PAY))
    assert talk.say("go") == "interrupted"
    if fields:
        assert talk.say(resume=[{"interruptId": talk.session()["approvals"][0]["id"], **fields}]) == "succeeded"
    else:
        messages = talk.http.get(f"/v1/ai-sdk/{talk.id}/messages").json()["messages"]
        part = messages[-1]["parts"][-1]
        part |= {"state": "approval-responded", "approval": part["approval"] | {"approved": False}}
        part["approval"]["reason"] = "make it Thursday"
        talk.http.post("/v1/ai-sdk", json={"id": talk.id, "messages": messages}, follow_redirects=True)
    assert talk.say("well?") == "succeeded"
    told = [request["messages"][3]["content"] for request in provider.requests[1:]]
    assert len(told) == 2 and all("did not approve" in text and "make it Thursday" in text for text in told)
    assert effects() == []


def test_an_approved_tool_sees_its_prompts_metadata(talk, provider, effects):
    provider.script(*(calls(("pay", {"to": "x", "amount": amount})) for amount in (1, 2, 3)))
    assert talk.say("go", metadata={"agent": talk.agent, "locale": "nb"}) == "interrupted"
    for metadata in None, {}, {"locale": "sv"}:
        talk.say(resume=talk.answers(True), metadata=metadata)
    assert effects() == ["pay x 1nb", "pay x 2nb", "pay x 3sv"]


def test_as_many_approvals_as_can_be_pending_can_be_answered(talk, provider, effects):
    provider.script(calls(*(("pay", {"to": "x", "amount": amount}) for amount in range(480))))
    assert talk.say("go") == "interrupted"
    resume = talk.answers(*[True, False] * 240)
    for answer in resume[1::2]:
        answer["payload"]["reason"] = "Not this one. " * 10
    assert talk.say(resume=resume) == "succeeded"
    assert effects() == sorted(f"pay x {amount}" for amount in range(0, 480, 2))
    assert talk.say("thanks") == "succeeded"
