"""G8, judged by storage calls and bytes at n and 8n messages, with nothing cached."""

import pytest

from tests.support.chat import ok

TURNS = 10  # of ten messages each, four of them tool results of 3 KB
TURN = "tools 4 3000"


@pytest.fixture(scope="module")
def world(new_world):
    return new_world(page_messages=20)


def cost_of(world, action):
    world.restart()
    with world.metered() as cost:
        action()
    return cost


def assert_flat(small, large):
    assert small["bytes"] > 0
    assert {**large, "bytes": 0} == {**small, "bytes": 0}
    assert large["bytes"] <= 1.05 * small["bytes"]


@pytest.fixture(scope="module")
def measured(world):
    """For each of the two lengths, what each operation costs."""
    chat, costs = world.chat(), []
    for number in range(8 * TURNS + 1):
        if number not in (TURNS, 8 * TURNS):
            world.turn(chat, f"t{number:02}", TURN)
            continue
        cursors = [page["page"]["olderCursor"] for page in chat.pages()]
        attempts = []
        actions = {
            "open": chat.view,
            "older page": lambda cursor=cursors[0]: chat.page(cursor),
            "oldest page": lambda cursor=cursors[-2]: chat.page(cursor),
            "send": lambda number=number: chat.send(f"t{number:02}", TURN),
            "worker start": lambda attempts=attempts: attempts.append(world.begin()),
            "send while busy": lambda number=number: chat.send(f"q{number:02}"),
            "patch": lambda number=number: chat.patch({"id": f"q{number:02}", "removed": True}, base=0),
            "finish": lambda attempts=attempts: world.finish(*attempts),
        }
        assert chat.view()["page"]["messageCount"] == 10 * number
        stored = sum(map(len, world.stored(chat).values()))
        costs.append({"stored": stored} | {name: cost_of(world, action) for name, action in actions.items()})
    return costs


@pytest.mark.parametrize(
    "operation", ["open", "older page", "oldest page", "send", "worker start", "send while busy", "patch", "finish"]
)
def test_the_cost_is_flat(measured, operation):
    small, large = (costs[operation] for costs in measured)
    print(small, large)
    assert_flat(small, large)


def test_a_send_to_an_idle_session_is_one_read_and_one_transaction(measured):
    assert {**measured[1]["send"], "bytes": 0} == {"GetItem": 1, "TransactWriteItems": 1, "bytes": 0}


def test_stored_bytes_grow_linearly(measured):
    small, large = (costs["stored"] for costs in measured)
    print(small, large)
    assert small > TURNS * 4 * 3000
    assert 7.5 * small < large < 8.2 * small


def test_listing_is_flat(new_world):
    world, costs = new_world(), []
    for count in range(1, 65):
        world.chat().send("first")
        if count in (8, 64):
            costs.append(cost_of(world, lambda: ok(world.http.get("/v1/sessions?limit=5"))))
    assert_flat(*costs)
