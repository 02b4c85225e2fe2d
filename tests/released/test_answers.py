"""Clients, agents and models see of the release's sessions what the release showed them."""

import json

import pytest

from tests.released.observing import CONTINUED, answer, differences, next_turn
from tests.released.stored import recorded, upgraded

SESSIONS = recorded()["sessions"]


@pytest.fixture(scope="module")
def today():
    """All is read before any session goes on. No lease has run out, so the live runs are still as they were."""
    with upgraded("durable") as server:
        answers = {path: answer(server.http, path) for paths in SESSIONS.values() for path in paths}
        yield server, answers | {"list": answer(server.http, "/v1/sessions")}


@pytest.mark.parametrize("session", SESSIONS)
def test_every_answer_still_holds(today, session):
    assert list(differences(SESSIONS[session], today[1])) == []


def test_the_list_of_sessions_still_holds(today):
    assert list(differences(recorded()["list"], today[1]["list"])) == []


@pytest.mark.parametrize("session", CONTINUED)
def test_agents_and_the_model_get_the_same_past(today, session):
    before, now = recorded()["next"][session], next_turn(today[0], session)
    assert list(differences(before, now)) == []
    assert now["agent"]["state"] == before["agent"]["state"]


def test_private_data_still_reaches_no_client(today):
    private, public = json.dumps(recorded()["next"]), json.dumps(today[1])
    for secret in "SIGNED-THOUGHT", "SIGNED-CALL", '{"note": "remember blue"}':
        assert secret in private and secret not in public


def test_the_comparison_allows_only_new_fields():
    old = {"a": [{"b": 1}]}
    assert not list(differences(old, {"a": [{"b": 1, "c": 2}], "d": 3}))
    for new in {}, {"a": []}, {"a": [{"b": 1}, {}]}, {"a": [{}]}, {"a": [{"b": 2}]}, {"a": [{"b": True}]}:
        assert list(differences(old, new))
