"""G10: is this what an undisturbed run could have had? It shares no rule with the product.

A takeover shifts timing, so parallel branches may end in another order than they did before. Every run is therefore
held to what the program's text implies in any order. A sequential program must also equal its undisturbed run.
"""

from collections import Counter

from tests.simulation.programs import steps, tree
from tests.simulation.programs.interpreter import first_state
from tests.simulation.programs.runner import Stop
from tests.simulation.transcripts import Malformed, digest, messages_of

SPEAKERS = (tree.Say, tree.Write, tree.Show, tree.Place, tree.Read, tree.Call, tree.Result, tree.Race, tree.Timeout)


def judge(outline, evidence, undisturbed=None):
    """A list of (kind of violation, the difference)."""
    case = Case(outline, evidence)
    checks = [case.ending(), case.effects(), case.words(), case.messages(), case.state(), case.stream(), case.totals()]
    if undisturbed and outline.sequential and case.complete:
        checks.append(case.sameness(undisturbed))
    return [complaint for check in checks for complaint in check]


def words_in(message):
    """Each word as (its node, its value or None). A result that the runtime made up has none."""
    arguments = [call["function"]["arguments"].strip('"') for call in message.get("toolCalls", ())]
    words = [] if message.get("error") else [*(message.get("content") or "").split(), *arguments]
    return [(int(number), value or None) for number, _, value in (word[1:].partition("=") for word in words)]


def without_ids(messages):
    return [
        (*shown[1:], message.get("subagentRunId")) for shown, message in zip(digest(messages), messages, strict=True)
    ]


class Case:
    """Each check yields its complaints."""

    def __init__(self, outline, evidence):
        self.outline, self.evidence, self.ledger = outline, evidence, evidence.ledger
        self.own_ending = "interrupted" if outline.all(tree.Interrupt) else "succeeded"
        if outline.failure:
            self.own_ending = "scripted" if outline.failure.error == "AgentError" else "agent_error"
        self.complete = evidence.ending == self.own_ending  # the run went to the program's own end
        self.returned = self.complete and not outline.failure
        self.finished, self.maybe_finished = steps.finished_steps(outline, evidence)
        self.said = [word for message in evidence.messages for word in words_in(message)]
        self.entered = Counter(execution.step for execution in self.ledger.executions)

    def required(self, node):
        return self.complete and self.outline.certain(node.id)

    def done_by_finished_step(self, node):
        """A step that the program's failure passed through has finished too, but without doing all of its body."""
        outline, owner = self.outline, self.outline.owner[node.id]
        if owner not in self.finished:
            return False
        return outline.certain(node.id) or outline.failure not in tree.walk(outline.nodes[owner])

    def ending(self):
        evidence, allowed = self.evidence, {self.own_ending}
        if any(isinstance(shift.disturbance, Stop) for shift in evidence.shifts):
            allowed.add("cancelled")
        if not evidence.resumable and any(shift.killed for shift in evidence.shifts):
            allowed.add("worker_lost")
        if evidence.resumable and steps.outcome_was_lost(evidence):
            allowed.add("unknown_outcome")
        if evidence.resumable and len(evidence.shifts) > 1 and self.outline.timers_race():
            allowed.add("replay_diverged")
        if evidence.ending not in allowed:
            yield f"ended as {evidence.ending}", f"allowed: {sorted(allowed)}; logged: {evidence.logged}"
        elif surprises := [e for e in evidence.logged if "scripted" not in repr(e) and self.returned]:
            yield "logged exception", repr(surprises)
        for error in self.ledger.wrong_errors:
            yield "replayed exception", f"{error} is not a StepFailed"

    def effects(self):
        outline = self.outline
        counts = Counter(order["step"] for order in self.ledger.effects)
        for step in outline.all(tree.Step):
            effect = next(node for node in step.body if isinstance(node, tree.Effect))
            if counts[step.id] > 1 and not step.idempotent:
                yield "effect repeated", f"step {step.id} took effect {counts[step.id]} times"
            if self.required(effect) and not counts[step.id]:
                yield "effect missing", f"step {step.id} never took effect"
        for order in self.ledger.effects:
            after = outline.nodes[order["step"]].after
            if order["after"] != (after and outline.result(after)):
                yield "wrong argument", f"{order} should carry the result of step {after}"
        for run in self.ledger.executions:
            step, shift = outline.nodes[run.step], self.evidence.shifts[run.worker]
            handed_off = not shift.killed and run.worker < len(self.evidence.shifts) - 1
            if handed_off and not (run.ending or step.idempotent or step.id in outline.cancelled or outline.failure):
                yield "step cut by a hand-off", f"step {step.id} began and did not end"
        for step in self.finished:
            runs = [run for run in self.ledger.executions if run.step == step]
            if any(run.delivered and not self.evidence.shifts[run.worker].killed for run in runs[:-1]):
                yield "finished step ran again", f"step {step}"

    def words(self):
        outline, counts = self.outline, Counter(number for number, _ in self.said)
        for node in outline.all(SPEAKERS):
            by_finished_step = isinstance(node, tree.Say) and self.done_by_finished_step(node)
            if counts[node.id] > 1:
                yield "text repeated", f"w{node.id} is in the history {counts[node.id]} times"
            if not counts[node.id] and (self.required(node) or by_finished_step):
                yield "text missing", f"w{node.id} is not in the history"
        for number, value in self.said:
            match node := outline.nodes[number]:
                case tree.Show() if value != outline.result(node.step):
                    yield "wrong result", f"step {node.step} gave {value}, not {outline.result(node.step)}"
                case tree.Race() if value != "quick":
                    yield "wrong result", f"the slow step won race {number}"
                case tree.Timeout() if (value == "expired") != node.expires:
                    yield "wrong result", f"timeout {number} says {value}"
                case tree.Read():
                    yield from self.reading(number, *value.split(","))
        for node in outline.all(tree.AsCompleted):
            yield from self.places(node)

    def reading(self, number, count, *cart):
        """It has seen every change that must precede it, and none that must follow."""
        outline = self.outline
        possible = [node for node in outline.all(tree.Change) if not outline.before(number, node.id)]
        certain = [node for node in possible if outline.before(node.id, number) and node.id not in outline.cancelled]
        least, most = (sum(node.how == "count" for node in nodes) for nodes in (certain, possible))
        needed, known = ({f"s{node.id}" for node in nodes if node.how == "append"} for nodes in (certain, possible))
        if not (least <= int(count) <= most and needed <= set(cart) <= known and len(set(cart)) == len(cart)):
            yield "state read", f"w{number} saw {count} and {cart}, not {least} to {most} and at least {sorted(needed)}"

    def places(self, node):
        said, reports = dict(self.said), node.body[-1].body
        shown = [said[place.id] for place in reports[::2] if place.id in said]
        if len(set(shown)) != len(shown):
            yield "as_completed order", f"{node.id} showed the branches {shown}"
        for place, step in zip(reports[::2], reports[1::2], strict=True):
            passed = [str(order["branch"]) for order in self.ledger.effects if order["step"] == step.id]
            # A run of an idempotent step that was lost with its worker leaves no trace in the result.
            stands = not step.idempotent or step.id in self.finished
            if place.id in said and passed and stands and passed[-1] != said[place.id]:
                yield "as_completed order", f"w{place.id} showed {said[place.id]}, but step {step.id} got {passed}"

    def messages(self):
        outline, openers = self.outline, []
        for message in self.evidence.messages:
            nodes = [outline.nodes[number] for number, _ in words_in(message)]
            explicit = self.ledger.messages.get(message["id"])
            texts = [node for node in nodes if not isinstance(node, tree.Call)]
            openers += [explicit] if explicit else [node.id for node in nodes[:1]]
            if strays := [node.id for node in texts if getattr(node, "message", None) != explicit]:
                yield "wrong message", f"the words {strays} are in {message}"
            if pair := outline.out_of_order([node.id for node in texts]):
                yield "text order", f"w{pair[0]} precedes w{pair[1]} in {message}"
            if self.returned and not nodes and explicit not in outline.cancelled:
                yield "stray message", repr(message)
            owners = {f"sub{node.subagent}" if getattr(node, "subagent", None) else None for node in nodes}
            if owners - {message.get("subagentRunId")}:
                yield "sub-agent's message", f"{message} belongs to {owners}"
        if pair := outline.out_of_order(openers):
            yield "message order", f"the message of node {pair[0]} precedes that of node {pair[1]}"
        calls = [call["id"] for message in self.evidence.messages for call in message.get("toolCalls", ())]
        answered = [message["toolCallId"] for message in self.evidence.messages if message["role"] == "tool"]
        if sorted(calls) != sorted(answered):
            yield "tool results", f"the calls are {calls}, and the results {answered}"

    def times_applied(self, change):
        """The least and the most. A run that was cut short may keep or drop what it did outside steps."""
        owner = self.outline.owner[change.id]
        if self.done_by_finished_step(change) or (self.returned and change.id not in self.outline.cancelled):
            return 1, 1
        return 0, int(owner is None or owner in self.finished | self.maybe_finished)

    def state(self):
        outline, state = self.outline, self.evidence.state
        kind = "state" if self.returned else "state after Stop or a failure"
        lists = {"append": state.get("cart"), "reference": state.get("basket")}
        lists["nested"] = state.get("profile", {}).get("tags", [])
        if None in (*lists.values(), state.get("count")):
            yield kind, f"{state} has lost part of {first_state(outline.nodes[0])}"
            return
        bounds = {node: self.times_applied(node) for node in outline.all(tree.Change)}
        for node, (least, most) in bounds.items():
            entry = f"s{node.id}"
            found = {how: entries.count(entry) for how, entries in lists.items()}
            found |= {"set": int(state.get(entry) == {"by": node.id}), "delete": int(f"old{node.id}" not in state)}
            if node.how in found and not least <= found[node.how] <= most:
                yield kind, f"change {node.id} ({node.how}) was applied {found[node.how]} times: {state}"
        least, most = (sum(pair[end] for node, pair in bounds.items() if node.how == "count") for end in (0, 1))
        if not least <= state["count"] <= most:
            yield kind, f"the count is {state['count']}, not {least} to {most}"
        for entries in lists.values():
            if outline.out_of_order([int(entry[1:]) for entry in entries]):
                yield kind, f"{entries} is out of order"
        writers = {node.id: pair for node, pair in bounds.items() if node.how == "overwrite"}
        certain = [number for number, (least, _) in writers.items() if least]
        last = [f"s{n}" for n, (_, most) in writers.items() if most and not any(outline.before(n, c) for c in certain)]
        if state.get("last") not in last + [None] * (not certain):
            yield kind, f"'last' is {state.get('last')}, not one of {last}"

    def stream(self):
        events = self.evidence.events
        try:
            streamed = messages_of(events)
        except (Malformed, KeyError) as error:
            yield "malformed events", repr(error)
        else:
            if digest(streamed) != digest(self.evidence.messages):
                yield "events differ from history", f"they fold to {streamed}"
        marks = Counter(event["value"] for event in events if event.get("name") == "mark")
        for node in self.outline.all(tree.Custom):
            owner = self.outline.owner[node.id]
            if not self.required(node) <= marks[node.id] <= (self.entered[owner] if owner else 1):
                yield "CUSTOM event", f"{node.id} appears {marks[node.id]} times"
        for node in self.outline.all(tree.Subagent):
            kinds = [event["type"] for event in events if event.get("subagentRunId") == f"sub{node.id}"]
            edges = [kind for kind in kinds if kind.startswith("SUBAGENT_")]
            endings = [node.ending] if self.returned else ["SUBAGENT_FINISHED", "SUBAGENT_ERROR"]
            closed_once = edges in [["SUBAGENT_STARTED", ending] for ending in endings]
            if (kinds or self.returned) and not (closed_once and edges == [kinds[0], kinds[-1]]):
                yield "sub-agent's span", f"sub{node.id} has {kinds}, and should end with {node.ending}"

    def totals(self):
        if not self.returned:
            return
        reports, usage = self.outline.all(tree.Usage), self.evidence.run.get("usage") or {}
        wanted = (sum(node.id for node in reports), len(reports))
        if (usage.get("inputTokens", 0), usage.get("outputTokens", 0)) != wanted:
            yield "usage", f"{usage}, not {wanted}"
        asked = sorted(approval["id"] for approval in self.evidence.approvals)
        if asked != sorted(f"question{node.id}" for node in self.outline.all(tree.Interrupt)):
            yield "interrupts", f"the session asks {asked}"

    def sameness(self, undisturbed):
        def summary(evidence):
            once = [order for order in evidence.ledger.effects if not self.outline.nodes[order["step"]].idempotent]
            seen = {"history": without_ids(evidence.messages), "state": evidence.state, "effects": once}
            return seen | {"error": evidence.run.get("error"), "usage": evidence.run.get("usage")}

        got, wanted = summary(self.evidence), summary(undisturbed)
        for part in got:
            if got[part] != wanted[part]:
                yield f"{part} unlike the undisturbed run", f"{got[part]}, not {wanted[part]}"
