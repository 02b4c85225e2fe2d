"""Browser tabs: what they send, and how they follow a run."""

from functools import partial
from itertools import count

from runfeed.core.records import Scope
from runfeed.core.requests import QueuePatch, Send
from runfeed.errors import Problem
from runfeed.sessions import deletion, lookup, prompts, run_feed, session_feed
from tests.simulation.checks import Subscription
from tests.simulation.faults import Storm
from tests.simulation.world import World

USER = "someone"
PROMPTS = (
    *("ok", "ok", "charge", "charge", "charge lookup", "lookup", "bulk charge", "fail", "poison"),
    *("refund", "refund", "charge refund", "charge" + " at length" * 20),
)
ACTIONS = {"send": 8, "repeat": 3, "stop": 2, "patch": 4, "answer": 3, "follow": 1, "delete": 0.4}


class Tab:
    def __init__(self, world, scope, sent, ids):
        """The tabs of a session share `sent`, as they would an outbox."""
        self._world, self._scope, self._sent, self._ids = world, scope, sent, ids
        self._random, self._record = world.random, world.record

    def browse(self):
        self.send()
        for action in self._random.choices(list(ACTIONS), list(ACTIONS.values()), k=self._random.randint(1, 4)):
            self._world.sleep(self._random.choice((0, 0.05, 0.2, 0.6, 1.5)))
            getattr(self, action)()

    def _ask(self, call, role="start"):
        """A client repeats a request that got no answer, and may give up."""
        for _ in range(3):
            result = self._world.request(role, lambda platform: call(platform, self._scope))
            if result is not None:
                return result
            self._world.sleep(0.2)
        return None

    def _status(self):
        def read(platform, scope):
            return lookup.status(platform, scope, lookup.read(platform, scope))

        status = self._ask(read, "reader")
        return status if isinstance(status, dict) else {"version": 0, "activeRun": None, "queue": [], "approvals": []}

    def submit(self, body):
        request = Send.model_validate(body)
        self._sent.append(body)
        self._record.asked(self._scope, body)
        result = self._ask(lambda platform, scope: prompts.send(platform, scope, USER, request))
        if result is None or isinstance(result, Problem):
            return False
        self._record.acknowledged(self._scope, request.id, claimed=result[1])
        return True

    def send(self):
        if_busy = self._random.choices(("queue", "reject", "preempt", "steer"), (10, 1, 1, 1))[0]
        body = {"id": f"r{next(self._ids)}", "text": self._random.choice(PROMPTS), "ifBusy": if_busy}
        if self._random.random() < 0.15:
            self._world.start("user", partial(self.submit, body))
        if self.submit(body):
            for _ in range(self._random.choice((0, 0, 1, 1, 2))):
                self._world.start("user", partial(self.watch, body["id"], self._random.choice((0.3, 2, 6))))

    def repeat(self):
        self.submit(self._random.choice(self._sent))

    def stop(self):
        active = self._status()["activeRun"]
        run_id = active["id"] if active and self._random.random() < 0.7 else self._random.choice(self._sent)["id"]
        self._record.stops.add((self._scope, run_id))
        self._ask(lambda platform, scope: prompts.cancel(platform, scope, run_id))

    def patch(self):
        status, choice = self._status(), self._random.choice
        ids = [item["id"] for item in status["queue"]] or [choice(self._sent)["id"]]
        changes = ({"text": choice(PROMPTS)}, {"held": False}, {"held": False}, {"held": True}, {"removed": True})
        items = [{"id": run_id, **choice((*changes, {"before": choice([None, *ids])}))} for run_id in ids]
        if self._random.random() < 0.3:
            items.append({"id": f"r{next(self._ids)}", "text": choice(PROMPTS)})
        for item in items:
            self._record.asked(self._scope, item)
        request = QueuePatch.model_validate({"baseVersion": status["version"], "items": items})
        answer = self._ask(lambda platform, scope: prompts.patch(platform, scope, USER, request))
        for result in answer["results"] if isinstance(answer, dict) else ():
            if result["result"] == "applied":
                self._record.acknowledged(self._scope, result["id"], claimed=False)

    def answer(self):
        """From two tabs at once."""
        approvals = self._status()["approvals"]
        for approved in (True, self._random.random() < 0.7) if approvals else ():
            decision = {"status": "resolved", "payload": {"approved": approved}}
            resume = [{"interruptId": approval["id"], **decision} for approval in approvals]
            self._world.start("user", partial(self.submit, {"id": f"r{next(self._ids)}", "resume": resume}))

    def delete(self):
        self._ask(lambda platform, scope: deletion.delete(platform, scope) or True)

    def follow(self):
        self._subscribe(lambda platform, cursor: session_feed.open_session(platform, self._scope, cursor), 3)

    def watch(self, run_id, seconds):
        def connect(platform, cursor):
            return run_feed.open_run(platform, self._scope, run_id, cursor[1] if cursor else 0)

        self._subscribe(connect, seconds)

    def _subscribe(self, connect, seconds):
        """Reconnects with its cursor whenever a connection ends, until the feed does or its patience."""
        world, subscription = self._world, Subscription(self._record, self._scope)
        leave = world.scheduler.now + seconds

        def connection(platform):
            close = min(leave, world.scheduler.now + self._random.choice((0.2, 1, 5)))
            for item in connect(platform, subscription.cursor) or ():
                if isinstance(item, run_feed.Events):
                    subscription.receive(item)
                elif isinstance(item, run_feed.Pause):
                    world.sleep(item.seconds)
                elif isinstance(item, run_feed.Overdue):
                    world.start("start", partial(prompts.recover, world.platform(), self._scope, item.run_id), limit=29)
                if world.scheduler.now > close:
                    return None
            return "ended"

        result = None
        while result is None and world.scheduler.now < leave:
            result = world.request("reader", connection)
        subscription.close(result)


def open_tabs(world, name, kind, tabs):
    scope, sent, ids = Scope.of(USER, name), [], count(1)
    world.kinds[scope] = kind
    return [Tab(world, scope, sent, ids) for _ in range(tabs)]


def storm(seed, mutate=None):
    """A world and its users, both drawn from the seed."""
    world = World(seed, Storm, mutate)
    random, tabs = world.random, []
    world.worker_seconds = random.choice((0.9, 8, 30, 30))
    for number in range(random.choice((1, 1, 2, 2, 3))):
        tabs += open_tabs(
            world, f"s{number}", random.choice(("chat", "chat", "own", "plain")), random.choice((1, 1, 2))
        )
    return world, [tab.browse for tab in tabs]
