"""G1 to G7, judged from what users saw, what tools did and what was stored. It shares no rule with the product."""

import json
from collections import Counter, defaultdict

from runfeed.core.records import Scope
from runfeed.errors import Problem
from runfeed.sessions import history, lookup, run_feed
from tests.simulation.agents import expected
from tests.simulation.transcripts import ENDINGS, Malformed, digest, messages_of

MOVES = {None: {"queued", "pending", "withdrawn"}, "queued": {"pending", "withdrawn"}, "pending": {"running"}}
MOVES["queued"].add("running")  # a worker that runs the next turn itself takes its lease as it starts it
MOVES["running"] = ENDED = {"succeeded", "failed", "cancelled", "interrupted"}
ERRORS = {"plain": {"worker_lost", "timeout"}, "own": set(), "chat": set()}


class Violation(AssertionError):
    pass


def require(condition, guarantee, detail):
    if not condition:
        raise Violation(f"{guarantee}: {detail}")


def text(item, name):
    return item.get(name, {}).get("S")


class Subscription:
    def __init__(self, record, scope):
        self._record, self._scope = record, scope
        self.cursor, self._events = None, []

    def receive(self, batch):
        record, run = self._record, (self._scope, batch.run_id)
        if self._scope in record.deleted:
            self.cursor = (batch.run_id, batch.first + len(batch.lines) - 1)
            return
        if self.cursor and self.cursor[0] != batch.run_id:
            require(self._events[-1]["type"] in ENDINGS, "G3", f"a feed left {self.cursor} before its end")
            self._events = []
        require(batch.first == len(self._events) + 1, "G3", f"{run}: got {batch.first} after {len(self._events)}")
        for number, event in enumerate(map(json.loads, batch.lines), batch.first):
            require(number <= record.stored[run], "G3", f"{run}: event {number} was seen before it was stored")
            record.saw(run, number, event)
            self._events.append(event)
        self.cursor = (batch.run_id, len(self._events))
        if self._events[-1]["type"] in ENDINGS:
            record.check_turn(run, self._events, record.messages(self._scope))

    def close(self, result):
        refused = isinstance(result, Problem) and self._scope not in self._record.deleted
        require(not (refused and result.code == "bad_cursor"), "G3", f"the cursor {self.cursor} was refused")


class Record:
    def __init__(self, world):
        self._world = world
        self.effects = []  # (key, the run that caused it)
        self.surprises = []  # exceptions that the product logged
        self.stops, self.deleted = set(), set()
        self.active = {}
        self.stored = Counter()  # run -> the highest number stored
        self.outcomes = Counter()
        self._seen = {}
        self._texts = defaultdict(set)
        self._approvers, self._acknowledged, self._claims = set(), set(), Counter()
        self._states = defaultdict(dict)
        self._started = defaultdict(list)
        self._queues = defaultdict(list)

    def asked(self, scope, body):
        self._texts[scope, body["id"]].add(body.get("text", ""))
        if body.get("removed"):
            self.stops.add((scope, body["id"]))
        if any(answer["payload"]["approved"] for answer in body.get("resume", ())):
            self._approvers.add((scope.session_id, body["id"]))

    def acknowledged(self, scope, run_id, claimed):
        self._acknowledged.add((scope, run_id))
        self._claims[scope, run_id] += claimed
        require(self._claims[scope, run_id] <= 1, "G1", f"two requests both claimed {run_id}")

    def saw(self, run, number, event):
        first = self._seen.setdefault((run, number), event)
        require(first == event, "G3", f"{run}: event {number} changed")

    def written(self, table, old, new):
        """Hears of every item that is stored, so these hold at each moment and not only at the end."""
        if "/" not in text(new, "pk") or (scope := Scope.parse(text(new, "pk"))) in self.deleted:
            return
        key = text(new, "sk")
        if table == self._world.settings.tail_table:
            run, first = (scope, key.rpartition("/")[0]), int(new["first"]["N"])
            require(first <= self.stored[run] + 1, "G3", f"{run}: a gap before {first}")
            self.stored[run] = max(self.stored[run], int(new["last"]["N"]))
            for number, line in enumerate(new["lines"]["B"].split(b"\n") if "lines" in new else (), first):
                entry = json.loads(line)
                self.saw(run, number, entry[0] if isinstance(entry, list) else entry)
        elif key == "head":
            self._head_moved(scope, old, new)
        elif key.startswith("run#"):
            before, after = text(old, "state"), text(new, "state")
            require(after == before or after in MOVES.get(before, ()), "G1", f"{key} went from {before} to {after}")

    def _head_moved(self, scope, old, head):
        self.active.pop(scope, None)
        if "deleted" in head:
            self.deleted.add(scope)
            return
        was_active, active, states = text(old, "active"), text(head, "active"), self._states_of(scope)
        name = text(head, "snapshot")
        queue = json.loads(self._world.store.objects[f"{scope.key}/snapshots/{name}"])["queue"] if name else []
        live = [run_id for run_id, state in states.items() if state in ("pending", "running")]
        waiting = sorted(run_id for run_id, state in states.items() if state == "queued")
        require(live == [active] * bool(active), "G6", f"the active run is {active}, but {live} are live")
        require(waiting == sorted(item["id"] for item in queue), "G6", f"{waiting} are queued, but the queue differs")
        ready = [item["id"] for item in queue if not item["held"]]
        require(active or head["paused"]["BOOL"] or not ready, "G6", f"idle while {ready} are ready")
        if text(head, "stop") == "stop" != text(old, "stop"):
            require(not ready, "G6", f"Stop did not hold {ready}")
        if active:
            self.active[scope] = active
        if active and active != was_active:
            self._started[scope].append(active)
            require(not was_active or self._queues[scope][:1] == [active], "G6", f"{active} started out of turn")
        self._queues[scope] = ready

    def _states_of(self, scope):
        items = self._world.store.tables[self._world.settings.sessions_table].items()
        return {sk[4:]: text(item, "state") for (pk, sk), item in items if pk == scope.key and sk.startswith("run#")}

    def messages(self, scope):
        def read(platform):
            groups = history.export(platform, scope, lookup.read(platform, scope).snapshot)
            return [message for group in groups for message in group]

        return self._world.peek(read)

    def check_turn(self, run, events, messages):
        starts = [at for at, message in enumerate(messages) if message["role"] == "user" and message["id"] == run[1]]
        require(starts, "G7", f"{run} has ended and is not in the history")
        require(len(starts) == 1, "G1", f"{run} is in the history twice")
        turn = []
        for message in messages[starts[0] + 1 :]:
            if message["role"] == "user":
                break
            if not message["id"].startswith("denied-"):
                turn.append(message)
        try:
            streamed = messages_of(events)
        except Malformed as error:
            raise Violation(f"G4: {run}: {error}") from None
        require(digest(turn) == digest(streamed), "G7", f"{run}: streamed {streamed}, but the history has {turn}")
        return messages[starts[0]], turn

    def check(self):
        world = self._world
        if self.surprises:
            raise self.surprises[0]
        require("reader" not in world.boundary.writers, "G2", "a reader wrote or invoked")
        for key, times in Counter(key for key, _ in self.effects).items():
            guarantee = "G1" if key.endswith("plain") else "G5"
            require(times == 1 or key.endswith("lookup"), guarantee, f"{key} took effect {times} times")
        for key, run_id in self.effects:
            approved = (key.partition("/")[0], run_id) in self._approvers
            require(approved or not key.endswith("refund"), "G5", f"{key} ran without approval")

        sessions, tail = (
            world.store.tables[name] for name in (world.settings.sessions_table, world.settings.tail_table)
        )
        for scope in self.deleted:
            left = [key for key in (*sessions, *tail) if key[0] == scope.key and key[1] != "head"]
            left += [key for key in world.store.objects if key.startswith(f"{scope.key}/")]
            require(not left, "delete", f"{left} outlived the session")
        seats = [item["runs"] for item in sessions.values() if "runs" in item]
        require(all(seat == {"N": "0"} for seat in seats), "G6", f"the user's active runs are counted as {seats}")
        tail.clear()  # a finished run is served from the bucket alone
        for scope in world.kinds:
            if scope not in self.deleted:
                self._check_session(scope)
        self.outcomes["deleted"] = len(self.deleted)

    def _check_session(self, scope):
        states = self._states_of(scope)
        for run_id in {run_id for owner, run_id in self._acknowledged if owner == scope}:
            require(run_id in states, "G6", f"{run_id} was acknowledged and is lost")
        for run_id, state in states.items():
            self.outcomes[state] += 1
            require(state != "withdrawn" or (scope, run_id) in self.stops, "G6", f"nobody withdrew {run_id}")
            require((state in ENDED) == (run_id in self._started[scope]), "G4", f"{run_id} is left {state}")
        messages = self.messages(scope) if self._started[scope] else []
        order = [message["id"] for message in messages if message["role"] == "user"]
        require(order == self._started[scope], "G6", f"{self._started[scope]} ran, and the history has {order}")
        for run_id in order:
            self._check_run((scope, run_id), states[run_id], messages)
        calls = {call["id"]: call for message in messages for call in message.get("toolCalls", ())}
        results = [message for message in messages if message["role"] == "tool"]
        pending = self._world.peek(lambda platform: lookup.read(platform, scope).snapshot.approvals) if order else []
        answered = sorted(item["toolCallId"] for item in (*results, *pending))
        require(answered == sorted(calls), "G4", f"the calls are {sorted(calls)}, and the results {answered}")
        done = {f"done {key}" for key, _ in self.effects} | {"constant"}
        for result in results:
            self.outcomes[f"tool {result.get('error', 'done')}"] += 1
            require("error" in result or result["content"] in done, "G4", f"an invented result: {result}")

    def _check_run(self, run, state, messages):
        batches = self._world.peek(lambda platform: list(run_feed.open_run(platform, *run, 0)))
        events = [json.loads(line) for batch in batches for line in batch.lines]
        require(len(events) == self.stored[run], "G3", f"{run}: {self.stored[run]} were stored, {len(events)} replay")
        for number, event in enumerate(events, 1):
            self.saw(run, number, event)
        prompt, turn = self.check_turn(run, events, messages)
        kind, names = self._world.kinds[run[0]], Counter(event.get("name") for event in events)
        require(prompt["content"] in self._texts[run], "G6", f"{run} ran with a text that nobody sent")
        require(prompt["metadata"]["state"] == state, "G7", f"{run} is {state}, but not in the history")
        require(names["once"] <= 1, "G5", f"{run}: an event outside any step was repeated")
        self.outcomes.update({name: names[f"runfeed.{name}"] for name in ("resumed", "superseded")})
        if code := events[-1].get("code"):
            self.outcomes[code] += 1
            require(code in {"scripted", "gave_up", *ERRORS[kind]}, "G4", f"{run} failed: {events[-1]}")
        if state == "succeeded":
            said = [message["content"] for message in turn if message["role"] == "assistant" and message.get("content")]
            called = [call["function"]["name"] for message in turn for call in message.get("toolCalls", ())]
            wanted = [*map(sorted, expected(kind, prompt["content"]))]
            require([sorted(said), sorted(called)] == wanted, "G5", f"{run} said {said} and called {called}")
            unanswered = [m for m in turn if "error" in m and not m["toolCallId"].endswith("charge")]
            require(kind != "own" or not unanswered, "G4", f"{run} lost the results of {unanswered}")
