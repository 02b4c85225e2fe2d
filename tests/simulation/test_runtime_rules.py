"""The generated programs can fail: with any one rule of the step log taken out, one of them gets a wrong result."""

from collections import deque

import pytest

from runfeed.core import replay, state_changes
from runfeed.core.replay import Replay
from runfeed.errors import StepFailed
from runfeed.runtime import attempt, fingerprint, output, raised, replayer, settling, steps
from runfeed.runtime.notes import Notes
from runfeed.runtime.output import Output
from tests.simulation.programs.search import first_violation


def outcomes_in_order_of_calling(patch):
    """Each outcome is handed over as soon as its step has been called."""
    build = replay.Replay.__init__

    def reordered(self, entries=()):
        build(self, entries)
        called = {m.what.step: m.position for m in self.timeline if isinstance(m.what, replay.Call)}
        self.timeline = deque(
            sorted(self.timeline, key=lambda m: called.get(getattr(m.what, "step", None), m.position))
        )

    patch(replay.Replay, "__init__", reordered)


def changes_as_plain_values(patch):
    def whole_values(before, after, *_):
        return [
            state_changes.StateChange(op="set", path=[key], new=new)
            for key, new in after.items()
            if before.get(key) != new
        ]

    patch(state_changes, "changes", whole_values)


def steps_told_apart_by_name_alone(patch):
    outcomes_in_order_of_calling(patch)
    patch(fingerprint.Fingerprints, "of", lambda *_, **__: fingerprint.Fingerprint("", [], []))


def without(owner, name, stand_in):
    return lambda patch: patch(owner, name, stand_in)


# How to remove each rule, and a program that shows it.
RULES = {
    "order is part of the record": (outcomes_in_order_of_calling, "completion_order"),
    "the loop settles between outcomes": (without(settling, "_MOST_TURNS", 0), "uneven_paths"),
    "steps are told apart": (steps_told_apart_by_name_alone, "two_orders"),
    "a finished step's events stand": (without(Output, "put_back", lambda *_: None), "message_written_by_a_step"),
    "an unfinished one's do not": (without(Replay, "_events_stand", lambda *_: True), "message_written_by_a_step"),
    "messages are corrected": (without(output, "correction", lambda *_: []), "message_written_by_two_steps"),
    "events outside steps are not repeated": (without(Replay, "take_logged", lambda *_: False), 5),
    "a finished step's notes stand": (without(Notes, "restore", lambda *_: None), "cart"),
    "an unfinished one's are dropped": (without(Replay, "_notes_stand", lambda *_: True), 0),
    "a change says what was done": (changes_as_plain_values, "cart"),
    "what a replay adds keeps its place": (without(Replay, "position", None), "changes_around_an_inner_step"),
    "an exception keeps its class": (without(raised, "rebuild", lambda error: StepFailed(error.text)), "caught_error"),
    "a gap is made": (without(attempt.Attempt, "wanted_gap", lambda _: None), "no_natural_gap"),
    "a held step's timeout waits": (
        without(steps.Steps, "_await_start", lambda _, call: call.waiter),
        "timeout_beside_a_long_step",
    ),
    "a replay waits for the agent's timers": (without(replayer.Replayer, "patience", lambda *_: -1), 9),
}


@pytest.mark.parametrize("rule", RULES)
def test_removing_a_rule_is_caught(monkeypatch, rule):
    """That these programs pass with every rule in place is shown in test_programs.py."""
    remove, program = RULES[rule]
    remove(monkeypatch.setattr)
    assert first_violation([program])
