"""Small programs written by hand, one for each well-known way in which a change of worker can go wrong."""

from itertools import count

from tests.simulation.programs import tree

_ids = count(10)  # lower numbers are for the nodes that others refer to


def node(kind, *fields, **named):
    return kind(next(_ids), *fields, **named)


def step(name, seconds=0.1, before=(), then=(), number=None, **named):
    return tree.Step(number or next(_ids), [*before, node(tree.Effect, seconds), *then], name, **named)


def block(*body):
    return node(tree.Block, list(body))


def order(number, seconds, closure):
    return block(step("quote", seconds), step("charge", number=number, closure=closure), node(tree.Show, number))


def two_orders(closure):
    return [node(tree.Parallel, [order(1, 0.4, closure), order(2, 0.1, closure)])]


def completion_order():
    branches = [block(step(f"quote{index}", seconds)) for index, seconds in enumerate((0.5, 0.3, 0.1, 0.8))]
    reports = [part for _ in branches for part in (node(tree.Place), step("quote", 0.01))]
    return [node(tree.AsCompleted, [*branches, block(*reports)])]


def writing_step():
    return step("quote", before=[node(tree.Write, 1)], then=[node(tree.Write, 1)])


def changing_step(seconds):
    return step("charge", seconds, before=[node(tree.Change, "append"), node(tree.Change, "count")])


def child():
    message = tree.Message(2, [node(tree.Write, 2, 1)], subagent=1)
    return [tree.Subagent(1, [message, step("quote"), step("quote")], "SUBAGENT_ERROR")]


def uneven_paths():
    """Two steps end while the agent is busy. The first has the longer way back to it, through several `gather`s."""
    deep = step("quote0", 0.2)
    for _ in range(3):
        deep = node(tree.Parallel, [block(deep)])
    branches = [block(step("quote1", 0.3)), block(deep), block(step("quote2", 0.05))]
    reports = [part for _ in branches for part in (node(tree.Place), step("quote", 0.6))]
    return [node(tree.AsCompleted, [*branches, block(*reports)])]


def timeout_beside_a_long_step():
    limited = node(tree.Timeout, [step("quote", 0.1)], 0.5)
    return [node(tree.Parallel, [block(step("charge", 3)), block(step("quote", 0.4), limited)])]


def changes_around_an_inner_step():
    inner = step("charge", before=[node(tree.Change, "append")])
    outer = tree.Step(next(_ids), [node(tree.Change, "append"), inner, node(tree.Effect, 0.1)], "quote")
    return [outer, step("quote"), step("quote", then=[node(tree.Raise, "AgentError")])]


_BODIES = {
    "uneven_paths": uneven_paths(),
    "timeout_beside_a_long_step": timeout_beside_a_long_step(),
    "changes_around_an_inner_step": changes_around_an_inner_step(),
    "two_orders": two_orders(closure=False),
    "two_orders_in_closures": two_orders(closure=True),
    "completion_order": completion_order(),
    "message_written_by_a_step": [tree.Message(1, [writing_step(), step("quote")])],
    "message_written_by_two_steps": [tree.Message(1, [node(tree.Write, 1), writing_step(), writing_step()])],
    "cart": [
        node(tree.Parallel, [block(changing_step(0.7)), block(changing_step(0.1))]),
        node(tree.Read),
        step("quote"),
    ],
    "failing_subagent": child(),
    "caught_error": [step("charge", then=[node(tree.Raise, "ValueError")], catches="ValueError"), step("quote")],
    # Too busy for a gap to come by itself before the worker's time is up.
    "no_natural_gap": [step("quote", then=[step("charge", 2.7) for _ in range(9)])],
}
EXAMPLES = {name: tree.Block(0, body) for name, body in _BODIES.items()}
