"""Seeded properties of the changes that steps record to `ctx.state`."""

import copy
import json
from itertools import permutations
from random import Random

import pytest

from runfeed.core.state_changes import StateChange, apply, changes

# Few keys and values, so that two states often meet. Python takes several of the values for equal; JSON does not.
KEYS = ("a", "b", "c", "", "é/0")
SCALARS = (None, True, False, 0, 1, 1.0, -7, 0.1, 0.3, 2**60 + 1, "", "a", "ab", "ab🙂")
ROUNDS = 300

each_seed = pytest.mark.parametrize("seed", range(3))


def random_value(random, depth):
    kind = random.choice(("scalar", "list", "object")) if depth else "scalar"
    if kind == "list":
        return [random_value(random, depth - 1) for _ in range(random.randrange(5))]
    return random_object(random, depth - 1) if kind == "object" else random.choice(SCALARS)


def random_object(random, depth=2):
    return {key: random_value(random, depth) for key in random.sample(KEYS, random.randrange(len(KEYS)))}


def edited(random, value):
    """A value that keeps most of the given one."""
    if isinstance(value, dict):
        kept = {key: edited(random, item) for key, item in value.items() if random.random() < 0.9}
        return kept | (random_object(random, 1) if random.random() < 0.3 else {})
    if isinstance(value, list):
        items = [edited(random, item) for item in value if random.random() < 0.9]
        if random.random() < 0.4:
            items.insert(random.randint(0, len(items)), random_value(random, 1))
        return items
    if random.random() < 0.6:
        return value
    return value + "b" if isinstance(value, str) else random_value(random, 1)


def recorded(before, after, was_read=True):
    """The changes as a later worker reads them from the log."""
    found = changes(before, after, lambda path: was_read)
    return [StateChange.model_validate_json(change.model_dump_json()) for change in found]


def applied(state, *steps):
    state = copy.deepcopy(state)
    for step in steps:
        for change in step:
            apply(state, change, copy.deepcopy)
    return state


def as_json(state):
    return json.dumps(state, sort_keys=True)


@each_seed
@pytest.mark.parametrize("was_read", [True, False], ids=["read", "not read"])
def test_the_changes_lead_from_before_to_after(seed, was_read):
    random, ops = Random(seed), set()
    for _ in range(ROUNDS):
        before = random_object(random)
        for after in edited(random, before), random_object(random):
            step = recorded(before, after, was_read)
            assert as_json(applied(before, step)) == as_json(after), (before, step)
            ops |= {change.op for change in step}
    assert ops == {"set", "delete", "edit", "splice"} | ({"count", "extend"} if was_read else set())


@each_seed
def test_an_untouched_state_has_no_changes(seed):
    random = Random(seed)
    for _ in range(ROUNDS):
        state = random_object(random)
        assert recorded(state, copy.deepcopy(state)) == []


@each_seed
def test_appends_and_counts_compose_in_any_order_and_with_any_step_left_out(seed):
    """Each step saw the work of those before it, and those may never have finished."""
    random = Random(seed)

    def after(state, work):
        state = copy.deepcopy(state)
        for items, amount, text in work:
            cart = state.setdefault("cart", {})
            cart["items"] = cart.get("items", []) + items
            cart["total"] = cart.get("total", 0) + amount
            state["notes"] += text
        return state

    for _ in range(ROUNDS // 10):
        start = {"notes": "n", **random.choice(({}, {"cart": {"items": ["tea", "tea"], "total": 5}}))}
        work = [
            (random.choices(("tea", "jam", {"id": 1}), k=random.randint(1, 2)), random.choice((-2, 1, 2)), text)
            for text in "xyz"
        ]
        steps = [recorded(after(start, work[:n]), after(start, work[: n + 1])) for n in range(len(work))]
        for order in (order for size in (1, 2, 3) for order in permutations(range(len(work)), size)):
            assert applied(start, *(steps[n] for n in order)) == after(start, [work[n] for n in order]), (work, order)


def test_a_value_that_was_written_without_being_read_is_set():
    step = recorded({"page": 1, "title": "a"}, {"page": 2, "title": "ab"}, was_read=False)
    assert applied({"page": 10, "title": "x"}, step) == {"page": 2, "title": "ab"}


def test_a_removal_finds_its_item_in_a_list_that_has_shifted():
    step = recorded({"cart": ["lost", "tea", "jam"]}, {"cart": ["lost", "jam"]})
    assert applied({"cart": ["tea", "jam"]}, step) == {"cart": ["jam"]}


def test_references_into_the_state_stay_good():
    state = {"cart": [{"count": 1}]}
    cart, item = state["cart"], state["cart"][0]
    for change in recorded(state, {"cart": [{"count": 2}]}):
        apply(state, change, copy.deepcopy)
    assert state["cart"] is cart and cart[0] is item and item == {"count": 2}
