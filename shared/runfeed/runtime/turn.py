"""One attempt at a run, from the fence to the commit. Every run ends here, however it ends."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from runfeed.core import approvals, pages, queue
from runfeed.core.codec import Json
from runfeed.core.draft import Draft
from runfeed.core.events import RESUMED, Entry, custom, from_line, to_line
from runfeed.core.fold import Ending, fold, user_message
from runfeed.core.lifecycle import State
from runfeed.core.records import Job, Run
from runfeed.core.spans import Spans
from runfeed.errors import OwnershipLost
from runfeed.logs import logger
from runfeed.runtime.lease import Lease
from runfeed.runtime.writer import Writer
from runfeed.sessions.change import change


class Outcome(NamedTuple):
    event: Json  # the terminal event, but for the ids of the run
    private: Json | None = None


CANCELLED = Outcome({"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}})


def failure(code: str, message: str) -> Outcome:
    return Outcome({"type": "RUN_ERROR", "code": code, "message": message})


class Turn:
    def __init__(self, lease: Lease) -> None:
        self.lease, self.run = lease, lease.run
        self.writer = Writer(lease)
        self.spans = Spans(approvals.tool_calls([answer["interrupt"] for answer in self.run.prompt.resume or ()]))
        self.earlier: list[Entry] = []  # what other attempts logged
        self.unlogged: list[Json] = []
        self._ids = {"threadId": lease.scope.session_id, "runId": self.run.id}

    @property
    def stopped(self) -> bool:
        return self.run.stop in ("stop", "preempt")

    def new_id(self) -> str:
        return f"msg-{self.lease.platform.clock.token()}"

    def begin(self, resumable: bool = False) -> None:
        """Reads to the end of the log and writes the next slot, after which no earlier attempt can write.

        A first attempt has none to fence out. Its RUN_STARTED only records that the agent may have begun, which does
        not matter for a resumable one, so there it is left in `unlogged`, to go with the first output.
        """
        writer, started = self.writer, {"type": "RUN_STARTED", **self._ids}
        if resumable and self.run.attempt == 1:
            self.unlogged.append(started)
            self.lease.confirm()
            return
        if self.run.attempt > 1:
            self.lease.persist(writer.catch_up)
        while not writer.ended:
            self.earlier, last = [from_line(line) for line in writer.lasting], writer.last
            resumed = to_line(custom(RESUMED, {"attempt": self.run.attempt}), {})  # as a pair, it is a lasting line
            if writer.append([resumed if last else to_line(started)]):
                for event, _ in self.earlier:
                    self.spans.observe(event)
                self.lease.confirm()
                return
            self.lease.persist(writer.catch_up)
            if writer.last == last:
                raise OwnershipLost  # the slot was taken and is gone again: the session is being deleted

    def write(self, lines: list[bytes], pace: int = 0, terminal: bool = False) -> None:
        if not self.writer.append(lines, pace, terminal):
            raise OwnershipLost

    def end(self, outcome: Outcome, unwritten: list[bytes] | None = None) -> None:
        """Closes what is open and logs the terminal event, unless an earlier attempt has logged one."""
        if self.writer.ended:
            return
        event = {**outcome.event, **self._ids} if outcome.event["type"] == "RUN_FINISHED" else outcome.event
        awaiting = approvals.tool_calls(event.get("outcome", {}).get("interrupts", []))
        closing = [*self.spans.closers(), *self.spans.incomplete(awaiting, self.new_id)]
        self.write([*(unwritten or ()), *map(to_line, closing), to_line(event, outcome.private)], terminal=True)

    def commit(self, take_next: Callable[[Job, Lease], None] | None = None) -> State:
        """Puts the turn into the history and frees the session. The logged terminal event alone decides the state.

        Given `take_next`, the same transaction takes the lease of the run that it starts, and no worker is invoked.
        """
        run, writer, platform, scope = self.run, self.writer, self.lease.platform, self.lease.scope
        token = platform.clock.token()
        ending = Ending.of(from_line(writer.lasting[-1]))
        chunks, objects = writer.sealed()

        def apply(draft: Draft) -> Run | None:
            if draft.head.active != run.id:
                return None
            position = draft.snapshot.end
            pages.append(draft, [user_message(run, ending)])
            self._append_answer(draft)
            draft.objects |= objects
            ended = {"last_seq": writer.last, "chunks": chunks, "error": ending.error, "usage": ending.usage}
            draft.move(run.id, ending.state, position=position, holder=None, due=None, **ended)
            if ending.agent_state is not None:
                draft.snapshot.state = ending.agent_state
            if ending.state == "failed" and draft.head.stop is None:
                queue.hold_all(draft)
            draft.snapshot.approvals = ending.approvals
            draft.head.active, draft.head.stop, draft.head.paused = None, None, bool(ending.approvals)
            return _start_held(draft, run.user, token) if take_next else None

        held, draft = self.lease.persist(lambda: change(platform, scope, apply, invoke_worker=not take_next))
        if take_next and (active := draft.head.active):
            held = held or self.lease.persist(partial(platform.sessions.run, scope, active))  # after a lost reply
            if held and held.holder == token:
                job = Job(scope.key, active, draft.head.snapshot)
                take_next(job, Lease(platform, scope, held, token))
        return ending.state

    def _append_answer(self, draft: Draft) -> None:
        """No turn may block its session, so one that cannot be folded is committed as a stub."""
        length = len(draft.snapshot.messages)
        try:
            pages.append(draft, fold(map(from_line, self.writer.lasting)))
        except Exception:
            logger.exception("The turn could not be folded into messages", run=self.run.id)
            del draft.snapshot.messages[length:]
            note = "This answer could not be saved as messages. Its events can still be replayed."
            pages.append(
                draft, [{"id": self.new_id(), "role": "assistant", "content": note, "metadata": {"stub": True}}]
            )


def _start_held(draft: Draft, user: str | None, token: str) -> Run | None:
    """Starts the next prompt, if one is ready, as a run that this token already holds."""
    queue.go_on(draft)
    if draft.started is None:
        return None
    draft.move(draft.started.id, "running", holder=token, attempt=1)
    return Run(id=draft.started.id, prompt=draft.started.prompt, user=user, **draft.updates[draft.started.id].fields)
