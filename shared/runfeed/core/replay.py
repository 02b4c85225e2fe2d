"""How a worker arrives where an earlier one was. This module decides; `runtime.steps` and `runtime.output` act.

Theory of operation
-------------------

A resumable agent is run again from the top. Outside its steps it is a function of its input and of what its steps
gave it, *in the order in which they did*. So the first run hands outcomes over one at a time, lets the event loop
settle after each, and logs each as it is handed over. A replay walks the same log as a **timeline**:

    Call        wait until the agent has called this step again
    Emitted     put back an event that a step emitted
    Noted       put back what a step did to the state, the usage or the interrupts
    Timer       let a sleep or timeout of the agent run out
    Delivery    hand over a step's outcome, and let the loop settle

Then `gather`, `as_completed`, semaphores and timeouts take the same path again. A call is matched with a step of the
log by its parent, its name and a digest of its arguments, and among equals by the task that made it. One that matches
none is new, and is held back until the timeline has ended. If the timeline cannot end, the agent has left the recorded
path, and the run fails as `replay_diverged` with no new effect. So it does if a step went to a call that only
resembled it, and its true caller comes later.

What becomes of a step depends on its last execution:

    it ended                 it is not run. Its events and notes stand, and so do those of the steps within it.
    unfinished, at most once the caller gets UnknownOutcome. Its events stand, and its notes do not.
    unfinished, idempotent   it is run again, and nothing of the earlier execution stands. If it has steps within it,
                             it runs during the replay, so that it can call them; they are matched like any others.

Nothing is emitted during a replay. The agent's fresh output and the events that stand are collected, in the order
that an undisturbed run would have had. At the end, `correction` compares their messages with those in the log. Mostly
they agree. Those that do not are retracted whole and written again, with all that follow them, to keep their order.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from runfeed.core.codec import Json, dumps
from runfeed.core.events import OPENERS, SUPERSEDED, belongs_to_no_message, custom
from runfeed.core.log import OUTSIDE, REPAIR, AttemptBegan, Carrier, Entry, Note, Origin, StepBegan, StepEnded, Timer
from runfeed.core.reducer import Reducer
from runfeed.core.spans import Spans


@dataclass(eq=False)
class LoggedStep:
    first: StepBegan
    last: StepBegan
    label: str  # its name in the public events
    ended: StepEnded | None = None
    has_inner_steps: bool = False

    @property
    def runs_again(self) -> bool:
        return self.ended is None and self.last.mode != "once"


class Call(NamedTuple):
    step: LoggedStep


class Delivery(NamedTuple):
    step: LoggedStep
    ended: StepEnded


class Emitted(NamedTuple):
    execution: int
    event: Json


class Noted(NamedTuple):
    note: Note


class Moment(NamedTuple):
    position: int  # the number of its event in the log
    what: Call | Delivery | Emitted | Noted | Timer


def _place(number: int, before: int | None) -> tuple[int, bool]:
    """Sorts as an undisturbed run would have it. What was made during a replay goes in front of the event `before`."""
    return before or number, before is None


def may_resume(entries: Iterable[Entry]) -> AttemptBegan | None:
    """The first attempt's record, if its agent was resumable. A successor trusts this, and not today's code."""
    first = next((record for _, record in entries), None)
    return first if isinstance(first, AttemptBegan) and first.resumable else None


def notes_of_finished_steps(entries: Mapping[int, Entry]) -> list[Note]:
    """What outlasts a run that was stopped or failed, in order. The entries are given by their numbers.

    A step's change to the state may rest on what the agent had done outside steps, so that comes with it. Each attempt
    logs all of that anew, and the last in which a step finished is the one that counts.
    """
    finished: set[int] = set()
    notes: list[tuple[tuple[int, bool], int, Note]] = []  # each with its place and its attempt
    attempt = counting = 0
    for number, (_, record) in entries.items():
        attempt += isinstance(record, AttemptBegan)
        if isinstance(record, Carrier):
            notes += [(_place(number, note.before), attempt, note) for note in record.notes]
        if isinstance(record, StepEnded) and record.outcome in ("returned", "raised"):
            finished.add(record.execution)
            counting = attempt
    ordered = [
        note
        for _, made_in, note in sorted(notes, key=itemgetter(0))
        if note.execution in finished or (note.execution, made_in) == (OUTSIDE, counting)
    ]
    last = max((n for n, note in enumerate(ordered) if note.state and note.execution != OUTSIDE), default=-1)
    return [note for n, note in enumerate(ordered) if n <= last or note.execution != OUTSIDE]


class Replay:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        """`entries` is the whole log so far."""
        self.entries = entries
        self.steps: dict[int, LoggedStep] = {}
        self.progressed = False  # the last attempt that wrote anything finished a step
        self._by_execution: dict[int, LoggedStep] = {}
        self._given_away: set[tuple[int | str, ...]] = set()
        self._read_steps()
        self.timeline = deque(Moment(place[0], what) for place, what in sorted(self._moments(), key=itemgetter(0)))
        self._logged_outside = Counter(
            _identity(event) for event, record in entries if record is None and belongs_to_no_message(event)
        )

    @property
    def position(self) -> int | None:
        """The number of the event that the replay has come to, or None once its timeline has ended."""
        return self.timeline[0].position if self.timeline else None

    @property
    def last_execution(self) -> int:
        return max(self._by_execution, default=OUTSIDE)

    @property
    def last_task(self) -> int:
        return max((step.last.task for step in self.steps.values()), default=0)

    def take_logged(self, event: Json) -> bool:
        """Whether an event from outside steps, which belongs to no message and so cannot be retracted, is a repeat."""
        if not self._logged_outside:
            return False
        if is_logged := (identity := _identity(event)) in self._logged_outside:
            self._logged_outside[identity] -= 1
            if not self._logged_outside[identity]:
                del self._logged_outside[identity]
        return is_logged

    def give_away(self, step: LoggedStep) -> None:
        """The step has been matched with a call whose hints differ from its own, for want of a better one."""
        began = step.first
        self._given_away.add((began.parent, began.name, began.arguments, *began.hints))

    def is_given_away(self, parent: int, name: str, arguments: str, hints: list[int]) -> bool:
        """Whether this call is the true owner of such a step. To run it would repeat that step's effect."""
        return (parent, name, arguments, *hints) in self._given_away

    def executions_within(self, step: LoggedStep) -> set[int]:
        inside = {step.first.step}
        for other in self.steps.values():  # parents come first
            if other.first.parent in inside:
                inside.add(other.first.step)
        return {self.steps[number].last.execution for number in inside}

    def _read_steps(self) -> None:
        for event, record in self.entries:
            if isinstance(record, StepBegan):
                step = self.steps.setdefault(record.step, LoggedStep(record, record, event["stepName"]))
                step.last, self._by_execution[record.execution] = record, step
                if record.parent != OUTSIDE:
                    self.steps[record.parent].has_inner_steps = True
            elif isinstance(record, StepEnded):
                self._by_execution[record.execution].ended = record
                self.progressed = self.progressed or record.outcome != "unknown"
            elif isinstance(record, AttemptBegan):
                self.progressed = False

    def _moments(self) -> Iterator[tuple[tuple[int, bool], Call | Delivery | Emitted | Noted | Timer]]:
        called = {OUTSIDE}  # the agent, and the steps whose bodies will run again
        for number, (event, record) in enumerate(self.entries, 1):
            found: list[tuple[int | None, Call | Delivery | Emitted | Noted | Timer]] = []
            if isinstance(record, Carrier):
                found += [(note.before, Noted(note)) for note in record.notes if self._notes_stand(note.execution)]
                for timer in (timer for timer in record.expired if timer.step in called):
                    found += [(None, Timer(timer.step, timer.number + n, timer.ms)) for n in range(timer.times)]
            if isinstance(record, Origin) and self._events_stand(record.execution):
                found.append((record.before, Emitted(record.execution, event)))
            elif isinstance(record, StepBegan) and record.execution == record.step and record.parent in called:
                found.append((None, Call(step := self.steps[record.step])))
                if step.runs_again:
                    called.add(record.step)
            elif (
                isinstance(record, StepEnded) and (step := self._by_execution[record.execution]).first.parent in called
            ):
                found.append((None, Delivery(step, record)))
            for before, what in found:
                yield _place(number, before), what

    def _events_stand(self, execution: int) -> bool:
        step = self._by_execution[execution]
        return execution == step.last.execution and not step.runs_again

    def _notes_stand(self, execution: int) -> bool:
        ended = self._by_execution[execution].ended if execution != OUTSIDE else None
        return ended is not None and ended.execution == execution and ended.outcome != "unknown"


def correction(logged: Iterable[Json], log_spans: Spans, wanted: Sequence[Entry], wanted_spans: Spans) -> list[Entry]:
    """What to add to the log so that its messages are those of `wanted`.

    A wanted event has the record `REPAIR` if it was put back from the log. Otherwise it is fresh.
    """
    log, replayed = Reducer(), Reducer()
    log_owners = {span: owner for event in logged if (owner := log.apply(event)) and (span := _span_opened_by(event))}
    owners = [replayed.apply(event) for event, _ in wanted]
    # A step's fresh events have to be logged as that execution's, and an open span has to be open in the log too.
    rewritten = {
        owner
        for (event, record), owner in zip(wanted, owners, strict=True)
        if isinstance(record, Origin)
        or ((span := _span_opened_by(event)) in wanted_spans.open and span not in log_spans.open)
    }
    in_log, in_replay = log.streamed(), replayed.streamed()
    standing = set()  # the messages up to the first that differs, which need not be touched
    for logged_id, id in zip((id for id in in_log if id in in_replay), in_replay, strict=False):
        if logged_id != id or id in rewritten or in_log[id] != in_replay[id]:
            break
        standing.add(id)

    def must_close(span: tuple[str, str]) -> bool:
        if span[0] in ("STEP_STARTED", "SUBAGENT_STARTED"):  # the agent may yet come to these again
            return False
        return span not in wanted_spans.open or (span in log_owners and log_owners[span] not in standing)

    added = [Entry(closer, REPAIR) for span, closer in reversed(log_spans.open.items()) if must_close(span)]
    if retracted := [id for id in in_log if id not in standing]:
        added.append(Entry(custom(SUPERSEDED, {"messageIds": retracted}), REPAIR))
    for entry, owner in zip(wanted, owners, strict=True):
        if owner not in standing and (owner or entry.record is not REPAIR):
            added.append(entry)
    return added


def _span_opened_by(event: Json) -> tuple[str, str] | None:
    return (event["type"], event[OPENERS[event["type"]][0]]) if event["type"] in OPENERS else None


def _identity(event: Json) -> bytes:
    return dumps({key: value for key, value in event.items() if key != "timestamp"})
