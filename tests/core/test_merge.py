"""The field merge of the queue."""

from hypothesis import given
from hypothesis import strategies as st

from runfeed.core import queue
from runfeed.core.requests import QueuePatch, Send
from tests.core.drafts import Memory, quick

WAITING = "abcd"

names = st.sampled_from([*WAITING, "running", "x", "y", "z"])
fields = {"text": st.sampled_from(["ok", "other", "long " * 9]), "held": st.booleans(), "before": st.none() | names}
items = st.fixed_dictionaries({"id": names}, optional=fields) | st.fixed_dictionaries(
    {"id": names, "removed": st.just(True)}
)
patches = st.lists(items, max_size=5)


class Busy(Memory):
    def __init__(self):
        super().__init__(queue_items=5, inline_bytes=16)
        for run in ("running", *WAITING):
            self.change(lambda draft, run=run: queue.send(draft, Send(id=run, text=run), "user", "token"))
        self.base = self.head.version

    def patch(self, items):
        spent = {run: state for run, state in self.states.items() if state != "queued"}
        patch = QueuePatch.model_validate({"baseVersion": self.base, "items": items})
        return self.change(lambda draft: queue.merge(draft, patch, spent, "user"))

    def shown(self):
        return [(item.id, item.prompt.text, item.held) for item in self.snapshot.queue]

    def order(self):
        return "".join(item.id for item in self.snapshot.queue)


@quick
@given(st.lists(patches, max_size=4))
def test_the_queue_is_exactly_the_queued_runs_and_within_its_cap(sequence):
    session, removed = Busy(), set()
    for patch in sequence:
        session.patch(patch)
        removed |= {item["id"] for item in patch if "removed" in item}
        assert sorted(session.order()) == sorted(run for run, state in session.states.items() if state == "queued")
        assert len(session.order()) <= 5
        assert set(WAITING) - removed <= set(session.order()) <= set("abcdxyz") - removed
        assert session.head.active == "running"


@quick
@given(patches, patches, patches)
def test_a_repeated_patch_changes_nothing_whatever_came_between(earlier, patch, between):
    session = Busy()
    session.patch(earlier)
    answers = session.patch(patch)
    known = [item for item, answer in zip(patch, answers, strict=True) if answer == "applied"]
    session.patch(between)
    shown = session.shown()
    session.patch(known)
    assert session.shown() == shown


@quick
@given(st.permutations([(run, name) for run in WAITING for name in ("text", "held")]), st.permutations(WAITING))
def test_edits_of_different_fields_all_survive_in_any_order(edits, order):
    session = Busy()
    moves = iter(order)
    for run, name in edits:
        assert session.patch([{"id": run, name: run.upper() if name == "text" else True}]) == ["applied"]
        if name == "held":
            assert session.patch([{"id": next(moves), "before": None}]) == ["applied"]
    assert session.shown() == [(run, run.upper(), True) for run in order]


def test_two_different_edits_of_one_field_conflict_and_the_first_stays():
    session = Busy()
    session.patch([{"id": "a", "text": "one", "before": None}])
    assert session.patch([{"id": "a", "text": "two", "held": True}, {"id": "a", "before": "c"}]) == ["conflict"] * 2
    assert session.shown()[-1] == ("a", "one", True)
    assert session.patch([{"id": "a", "text": "one", "before": None}]) == ["applied"]


def test_the_entries_of_a_patch_apply_in_order():
    session = Busy()
    moves = [{"id": run, "before": None} for run in "aba"]
    assert session.patch([*moves, {"id": "d", "before": "vanished"}]) == ["applied"] * 4
    assert session.order() == "cbad"
    removal = {"id": "c", "removed": True}
    assert session.patch([removal, removal, {"id": "c", "text": "back"}]) == ["applied", "applied", "gone"]


def test_a_full_idle_queue_takes_another_prompt_only_if_one_starts():
    session = Memory(queue_items=1)

    def patch(*items):
        request = QueuePatch.model_validate({"baseVersion": session.head.version, "items": list(items)})
        return session.change(lambda draft: queue.merge(draft, request, {}, "user"))

    new = {"id": "new", "text": "ok"}
    assert patch({"id": "a", "text": "ok", "held": True}) == ["applied"]
    assert patch(new, {"id": "new", "held": True}) == ["full", "gone"]
    assert patch({"id": "a", "held": False}, {**new, "held": True}, {"id": "a", "held": True})[1] == "full"
    assert patch(new) == ["applied"]
    assert (session.head.active, [item.id for item in session.snapshot.queue]) == ("new", ["a"])
