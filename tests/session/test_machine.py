"""Two clients with stale views and a worker, on the real handlers, against a plain list."""

from dataclasses import dataclass, field
from itertools import count

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.session.world import COMMIT
from tests.support.chat import ok, refused, results

CAP = 4

clients = st.sampled_from([0, 1])
picks = st.integers(0, 5)
texts = st.sampled_from(["ok", "ok", "other", "fail"])
races = st.sampled_from([False, False, True])


@dataclass
class Item:
    id: str
    text: str
    held: bool = False
    before: str | None = None
    changed: dict = field(default_factory=dict)


class Model:
    """`time` moves with every action, and a client remembers when it last looked."""

    def __init__(self):
        self.queue, self.turns, self.ran = [], [], []
        self.active = self.stop = None
        self.time = 0

    def find(self, run):
        return next((item for item in self.queue if item.id == run), None)

    def add(self, run, text, mode="queue"):
        first = self.active and mode in ("preempt", "steer")
        self.queue.insert(0 if first else len(self.queue), Item(run, text))
        if first and mode == "preempt":
            self.stop = self.stop if self.stop == "stop" else mode
        elif first:
            self.stop = self.stop or mode

    def hold_all(self):
        for item in self.queue:
            if not item.held:
                item.held, item.changed["held"] = True, self.time

    def cancel(self, run):
        if self.active and self.active.id == run and self.stop != "stop":
            self.stop = "stop"
            self.hold_all()
        self.queue = [item for item in self.queue if item.id != run]

    def edit(self, run, name, value, looked):
        if not (item := self.find(run)):
            return "gone"
        order = [other for other in self.queue if other is not item]
        order.insert(order.index(self.find(value)) if self.find(value) in order else len(order), item)
        order = order if name == "before" and value != run else self.queue
        if item.changed.get(name, 0) > looked:
            same = getattr(item, name) == value or (name == "before" and order == self.queue)
            return "applied" if same else "conflict"
        if name == "before" or getattr(item, name) != value:
            setattr(item, name, value)
            item.changed[name], self.queue = self.time, order
        return "applied"

    def finish(self):
        state = "cancelled" if self.stop in ("stop", "preempt") else "succeeded"
        if state == "succeeded":
            self.ran.append((self.active.id, self.active.text))
            state = "failed" if self.active.text == "fail" else state
        if state == "failed" and not self.stop:
            self.hold_all()
        self.turns.append((self.active.id, state))
        self.active = self.stop = None
        self.promote()

    def promote(self):
        ready = [item for item in self.queue if not item.held]
        if ready and not self.active:
            self.active = ready[0]
            self.queue.remove(ready[0])


class Session(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.chat, self.model = world, world.chat(), Model()
        self.names = (f"r{number}" for number in count())
        self.sent, self.attempt = [], None
        for _ in range(3):
            self.send("ok", "queue", False)
        self.views = {}
        self.look(0)
        self.look(1)

    def request(self, race, call):
        """With `race`, the worker saves just before the request commits, and so comes first."""
        self.model.time += 1
        action = self.finish if race and self.model.active else lambda: None
        with self.world.at("start", "before", COMMIT, action, needed=False):
            answer = call()
        self.model.time += 1
        return answer

    def pick(self, client, pick):
        """An id from this client's last look, in which the active run comes last."""
        known = self.views[client][2]
        return known[pick % len(known)]

    def patch(self, client, race, item):
        version = self.views[client][0]
        (result,) = results(self.request(race, lambda: self.chat.patch(item, base=version)))
        once = self.chat.view()
        assert self.chat.patch(item, base=version)["version"] == once["version"]
        return result

    @rule(client=clients)
    def look(self, client):
        view = self.chat.view()
        known = [item["id"] for item in (*view["queue"], view["activeRun"]) if item] or ["r0"]
        self.views[client] = view["version"], self.model.time, known

    @rule(text=texts, mode=st.sampled_from(["queue", "queue", "reject", "preempt", "steer"]), race=races)
    def send(self, text, mode, race):
        run, model = next(self.names), self.model
        response = self.request(race, lambda: self.chat.post(run, text, ifBusy=mode))
        if model.active and (mode == "reject" or len(model.queue) >= CAP):
            assert refused(response) == (409, "busy" if mode == "reject" else "queue_full")
            return
        ok(response, 201)
        self.sent.append((run, text))
        model.add(run, text, mode)
        model.promote()

    @rule(pick=picks)
    def send_again(self, pick):
        ok(self.chat.post(*self.sent[-1 - pick % len(self.sent)]), 200)

    @rule(client=clients, text=texts, race=races)
    def add_from_outbox(self, client, text, race):
        run, model = next(self.names), self.model
        result = self.patch(client, race, {"id": run, "text": text})
        assert result == ("full" if model.active and len(model.queue) >= CAP else "applied")
        if result == "applied":
            self.sent.append((run, text))
            model.add(run, text)
            model.promote()

    def change(self, client, pick, name, value, race):
        run = self.pick(client, pick)
        result = self.patch(client, race, {"id": run, name: value})
        assert result == self.model.edit(run, name, value, self.views[client][1])
        self.model.promote()

    @rule(client=clients, pick=picks, text=st.sampled_from(["one", "two", "ok"]), race=races)
    def edit(self, client, pick, text, race):
        self.change(client, pick, "text", text, race)

    @rule(client=clients, pick=picks, held=st.booleans(), race=races)
    def hold_or_release(self, client, pick, held, race):
        self.change(client, pick, "held", held, race)

    @rule(client=clients, pick=picks, before=st.none() | picks, race=races)
    def move(self, client, pick, before, race):
        self.change(client, pick, "before", None if before is None else self.pick(client, before), race)

    @rule(client=clients, pick=picks, race=races)
    def remove(self, client, pick, race):
        run, model = self.pick(client, pick), self.model
        result = self.patch(client, race, {"id": run, "removed": True})
        started = run in dict(model.turns) or (model.active and model.active.id == run)
        assert result == ("gone" if started else "applied")
        model.queue = [item for item in model.queue if item.id != run]

    @rule(client=clients, pick=st.sampled_from([-1, -1, 0]), race=races)
    def stop(self, client, pick, race):
        run = self.pick(client, pick)
        self.request(race, lambda: self.chat.cancel(run))
        self.model.cancel(run)

    @precondition(lambda self: self.model.active and not self.attempt)
    @rule()
    def begin(self):
        self.attempt = self.world.begin()

    @precondition(lambda self: self.model.active)
    @rule()
    def finish(self):
        attempt, self.attempt = self.attempt or self.world.begin(), None
        self.world.finish(attempt)
        self.model.time += 1
        self.model.finish()

    @invariant()
    def the_session_is_the_list(self):
        view, model = self.chat.view(), self.model
        assert view["queue"] == [{"id": item.id, "text": item.text, "held": item.held} for item in model.queue]
        assert view["activeRun"] == (model.active and {"id": model.active.id, "text": model.active.text})
        assert self.world.ran == model.ran

    def teardown(self):
        while self.model.active:
            self.finish()
        self.the_session_is_the_list()
        assert self.chat.turns() == self.model.turns


def test_two_clients_and_a_worker_agree_with_a_plain_list(new_world):
    world = new_world(queue_items=CAP, page_messages=6)
    quick = settings(
        max_examples=15,
        stateful_step_count=25,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Session(world), settings=quick)
