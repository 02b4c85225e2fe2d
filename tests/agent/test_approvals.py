"""What an answer to an approval means, on the native route and on AG-UI's."""

import pytest

from tests.support.provider import calls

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
