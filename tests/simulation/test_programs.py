"""G10: a change of worker never changes the result."""

from collections import Counter
from copy import deepcopy

import pytest

from tests.simulation.programs import tree
from tests.simulation.programs.examples import EXAMPLES
from tests.simulation.programs.generator import generate
from tests.simulation.programs.oracle import judge
from tests.simulation.programs.outline import Outline
from tests.simulation.programs.runner import HandOff, Kill, play
from tests.simulation.programs.search import first_violation

SEEDS = range(80)
SAMPLE = 12  # disturbances for each seed; `make soak` tries them all


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_survives_every_disturbance(name):
    seen = Counter()
    finding = first_violation([name], seen=seen)
    assert finding is None, str(finding)
    assert seen["takeovers"] and seen["hand-offs"] and seen["cancelled"]


def test_generated_programs_survive_disturbances():
    seen = Counter()
    finding = first_violation(SEEDS, SAMPLE, seen)
    assert finding is None, str(finding)
    reached = {"succeeded", "interrupted", "cancelled", "unknown_outcome", "worker_lost", "scripted", "agent_error"}
    reached |= {"takeovers", "hand-offs", "third workers", "retractions"}
    assert {name: seen[name] for name in reached if seen[name] < 5} == {}


def test_each_wait_of_a_replay_has_its_own_patience():
    """The second worker is slow to come to its first step, and then has to wait for that step's timeout."""
    evidence = play(generate(12), (Kill(21, "before"), HandOff(0)))
    assert evidence.events[-1].get("outcome") == {"type": "success"}


def test_the_seeds_use_every_construct():
    nodes = [node for seed in SEEDS for node in tree.walk(generate(seed))]
    assert {type(node) for node in nodes} == {*tree.Node.__subclasses__(), *tree.Block.__subclasses__()}
    hows = {node.how for node in nodes if hasattr(node, "how")}
    assert hows == {*tree.CHANGES, "gather", "task_group", "semaphore", "workers"}


def test_a_disturbed_run_is_the_same_each_time():
    first, second = (play(generate(1), [Kill(6, "after")]) for _ in range(2))
    assert first.shifts[0].killed
    assert (first.events, first.ledger) == (second.events, second.ledger)


@pytest.mark.parametrize(
    ("name", "damage", "kind"),
    [
        ("two_orders", lambda run: run.ledger.effects.append(run.ledger.effects[-1]), "effect repeated"),
        ("two_orders", lambda run: run.ledger.effects.pop(), "effect missing"),
        ("two_orders", lambda run: run.messages.pop(), "text missing"),
        ("two_orders", lambda run: run.run.update(error={"code": "unknown_outcome"}), "ended as unknown_outcome"),
        ("completion_order", lambda run: run.messages.reverse(), "message order"),
        ("completion_order", lambda run: run.ledger.effects[-1].update(branch=0), "as_completed order"),
        ("cart", lambda run: run.state["cart"].pop(), "state"),
        ("cart", lambda run: run.state.update(count=3), "state"),
    ],
)
def test_the_oracle_objects_to_damaged_evidence(name, damage, kind):
    outline, evidence = Outline(EXAMPLES[name]), deepcopy(play(EXAMPLES[name]))
    assert judge(outline, evidence) == []
    damage(evidence)
    assert kind in dict(judge(outline, evidence))
