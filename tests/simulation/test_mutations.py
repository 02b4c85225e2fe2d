"""The simulation can fail: with any one guard taken out, or its answer ignored, some schedule breaks a guarantee."""

from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from runfeed.runtime.steps import Steps
from runfeed.sessions import run_feed
from tests.simulation.checks import Violation
from tests.simulation.users import storm


def unconditional(write):
    return {name: value for name, value in write.items() if name != "ConditionExpression"}


def without_condition_on(key):
    def mutate(send, operation, request):
        def weakened(write):
            return {"Put": unconditional(write["Put"])} if write["Put"]["Item"]["sk"]["S"].startswith(key) else write

        if operation == "TransactWriteItems":
            request = {
                "TransactItems": [weakened(write) if "Put" in write else write for write in request["TransactItems"]]
            }
        return send(request)

    return mutate


def without_fence(send, operation, request):
    return send(unconditional(request) if operation == "PutItem" else request)


def ignoring_refusals_of(ignored):
    def mutate(send, operation, request):
        with suppress(*[ClientError] * (operation == ignored)):
            return send(request)
        return {}

    return mutate


def first_violation(guarantees, mutate=None):
    for seed in range(600):
        world, users = storm(seed, mutate)
        try:
            world.run(users)
        except Violation as violation:
            if str(violation).startswith(guarantees):
                return seed, violation
    return None


@pytest.mark.parametrize(
    ("mutate", "guarantees"),
    [
        pytest.param(without_condition_on("run#"), "G1", id="no claim condition"),
        pytest.param(without_condition_on("head"), "G6", id="no version condition"),
        pytest.param(without_fence, "G3", id="no fence"),
        pytest.param(ignoring_refusals_of("PutItem"), ("G3", "G5", "G7"), id="fence ignored"),
        pytest.param(ignoring_refusals_of("TransactWriteItems"), ("G1", "G6"), id="failed commit ignored"),
    ],
)
def test_a_weakened_write_is_caught(mutate, guarantees):
    assert first_violation(guarantees, mutate)


def test_a_step_that_runs_before_its_intent_is_stored_is_caught(monkeypatch):
    monkeypatch.setattr(Steps, "_store_intents", lambda _: None)
    assert "took effect 2 times" in str(first_violation("G5"))


def test_a_terminal_event_that_is_not_held_back_is_caught(monkeypatch):
    def at_once(follower, slot):
        yield follower._events(run_feed.slot_lines(follower._platform.objects, follower._scope, slot, follower._after))

    monkeypatch.setattr(run_feed._Follower, "_ending", at_once)
    assert first_violation("G7")
