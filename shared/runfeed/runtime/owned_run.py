"""A run in the hands of its lease's holder, from the fence to the commit. Every run ends here, however it ends."""

from collections.abc import Callable, Sequence
from functools import partial

from runfeed.core import approvals, ending, lifecycle, pages
from runfeed.core.codec import Json, digest, dumps
from runfeed.core.draft import Draft
from runfeed.core.ending import Ending
from runfeed.core.events import RESUMED, custom
from runfeed.core.log import AttemptBegan, Entry, RunEnded, from_line, to_line
from runfeed.core.messages import Message, parts_of
from runfeed.core.records import Job, Run, SavedState
from runfeed.core.replay import notes_of_finished_steps
from runfeed.core.spans import Spans
from runfeed.core.states import State
from runfeed.errors import OwnershipLost
from runfeed.logs import logger
from runfeed.runtime import outcomes
from runfeed.runtime.lease import Lease
from runfeed.runtime.outcomes import Outcome
from runfeed.runtime.writer import LogWriter
from runfeed.sessions.change import change
from runfeed.storage.writing.platform import Platform

_INLINE_STATE_BYTES = 512
_NO_AGENT = AttemptBegan(resumable=False, agent="")
_STUB = "This answer could not be saved as messages. Its events can still be replayed."


class OwnedRun:
    def __init__(self, platform: Platform, lease: Lease) -> None:
        self._platform, self._lease, self._run = platform, lease, lease.run
        self.writer = LogWriter(platform, lease)
        self.carried_calls = approvals.tool_calls([answer["interrupt"] for answer in self._run.prompt.resume or ()])
        self.spans = Spans(self.carried_calls)
        self.earlier: list[Entry] = []  # what other attempts logged
        self._ids = {"threadId": lease.scope.session_id, "runId": self._run.id}

    def fence(self, attempt: AttemptBegan = _NO_AGENT) -> list[Entry]:
        """Reads to the end of the log and writes the next slot, after which no earlier attempt can write.

        A first attempt has none to fence out. Its RUN_STARTED only records that the agent may have begun, which does
        not matter for a resumable one. So there it is returned, for the caller to write with the first output.
        """
        writer, started = self.writer, Entry({"type": "RUN_STARTED", **self._ids}, attempt)
        if attempt.resumable and self._run.attempt == 1:
            self._lease.confirm()
            return [started]
        if self._run.attempt > 1:
            self._catch_up()
        while not writer.ended:
            last, resumed = writer.last, Entry(custom(RESUMED, {"attempt": self._run.attempt}), attempt)
            if writer.append([to_line(*(resumed if last else started))]):
                self._lease.confirm()
                break
            self._catch_up()
            if writer.last == last:
                raise OwnershipLost  # the slot was taken and is gone again: the session is being deleted
        return []

    def write(self, lines: list[bytes], pace: int = 0, terminal: bool = False) -> None:
        if not self.writer.append(lines, pace, terminal):
            raise OwnershipLost

    def end(
        self,
        outcome: Outcome,
        usage: Sequence[Json] | None = None,
        kept: Json | None = None,
        unwritten: Sequence[bytes] = (),
    ) -> None:
        """Closes what is open and logs the terminal event, unless an earlier attempt has logged one.

        Without `usage`, it is that of the steps which earlier attempts finished.
        """
        if self.writer.ended:
            return
        event = {**outcome.event, **self._ids} if outcome.event["type"] == "RUN_FINISHED" else dict(outcome.event)
        if usage is None:
            usage = [note.usage for note in notes_of_finished_steps(dict(enumerate(self.earlier, 1))) if note.usage]
        if totals := outcomes.total_usage(usage):
            event["usage"] = totals
        awaiting = set(approvals.tool_calls(event.get("outcome", {}).get("interrupts", [])))
        closers = self.spans.closers(agent_returned=outcome.state is not None)
        closing = map(to_line, (*closers, *self.spans.incomplete(awaiting, self._new_id)))
        terminal = to_line(event, RunEnded(state=outcome.state, kept=kept or {}))
        self.write([*unwritten, *closing, terminal], terminal=True)

    def commit(self, take_next: Callable[[Job, Lease], None] | None = None) -> State:
        """Puts the turn into the history and frees the session. The log alone decides what is stored.

        Given `take_next`, the same transaction takes the lease of the run that it starts, and no worker is invoked.
        """
        run, writer, platform, scope = self._run, self.writer, self._platform, self._lease.scope
        token = platform.clock.token()
        end = Ending.of(from_line(writer.for_history[writer.last]).event)
        chunks, objects = writer.sealed()

        def apply(draft: Draft) -> Run | None:
            if draft.head.active != run.id:
                return None
            facts = {"position": draft.snapshot.end, "state_before": _saved_state(draft), "last_seq": writer.last}
            pages.append(draft, [ending.user_message(run, end)])
            self._append_answer(draft)
            draft.objects |= objects
            lifecycle.finish(
                draft, run.id, end.state, end.approvals, chunks=chunks, error=end.error, usage=end.usage, **facts
            )
            return lifecycle.go_on_leased(draft, run.user, token) if take_next else None

        leased, draft = self._lease.persist(lambda: change(platform, scope, apply, invoke_worker=not take_next))
        if take_next and (active := draft.head.active):
            leased = leased or self._lease.persist(partial(platform.sessions.run, scope, active))  # after a lost reply
            if leased and leased.holder == token:
                take_next(Job(scope.key, active, draft.head.snapshot), Lease(platform, scope, leased, token))
        return end.state

    def _catch_up(self) -> None:
        def read() -> None:
            for lines in self.writer.catch_up():
                self.earlier += (entries := [from_line(line) for line in lines])
                for event, _ in entries:
                    self.spans.observe(event)

        self._lease.persist(read)

    def _append_answer(self, draft: Draft) -> None:
        """No turn may block its session, so one that cannot be stored is committed as a stub, with no new state."""
        snapshot, length = draft.snapshot, len(draft.snapshot.messages)
        try:
            entries = {number: from_line(line) for number, line in self.writer.for_history.items()}
            pages.append(draft, ending.answer_messages(entries.values()))
            snapshot.state = ending.state_after(entries, snapshot.state, draft.settings.state_bytes)
        except Exception:
            logger.exception("The turn could not be stored as messages", run=self._run.id)
            del snapshot.messages[length:]
            stub = Message(id=self._new_id(), role="assistant", parts=parts_of(_STUB), metadata={"stub": True})
            pages.append(draft, [stub])

    def _new_id(self) -> str:
        return f"msg-{self._platform.clock.token()}"


def _saved_state(draft: Draft) -> SavedState:
    snapshot = draft.snapshot
    if len(encoded := dumps(snapshot.state)) <= _INLINE_STATE_BYTES:
        return SavedState(value=snapshot.state)
    if snapshot.state_blob != digest(encoded):
        snapshot.state_blob = draft.add_object("states", snapshot.state)
    return SavedState(blob=snapshot.state_blob)


def end_without_agent(platform: Platform, lease: Lease, outcome: Outcome) -> None:
    owned = OwnedRun(platform, lease)
    owned.fence()
    owned.end(outcomes.CANCELLED if lifecycle.must_stop_now(lease.run.stop) else outcome)
    owned.commit()
