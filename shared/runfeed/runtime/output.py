"""Turning whatever an agent produces into a well-formed sequence of events."""

from collections.abc import Callable, Collection
from typing import Any

from runfeed.core.codec import Json, loads
from runfeed.core.event_checks import checked, invalid
from runfeed.core.events import CHUNKS, CLOSERS, DELTAS, OPENERS, belongs_to_no_message, message_of
from runfeed.core.flush_buffer import MERGED_CHARACTERS
from runfeed.core.log import REPAIR, Entry, Origin, Record
from runfeed.core.replay import Replay, correction
from runfeed.core.spans import Span, Spans, cut_off
from runfeed.errors import AgentError, Halt
from runfeed.runtime.log import RunLog
from runfeed.runtime.notes import Notes
from runfeed.runtime.scope import StepScope, current_scope

_TEXT = "TEXT_MESSAGE_CONTENT"
_PASSING = frozenset(("CUSTOM", "RAW", "STATE_SNAPSHOT", "STATE_DELTA", "REASONING_ENCRYPTED_VALUE"))
_DEFAULT_ROLES = {"TEXT_MESSAGE_START": "assistant", "REASONING_MESSAGE_START": "reasoning"}
# The kinds of message, by how their events' types begin. An id belongs to the first kind that uses it.
_KINDS = {"TEXT_MESSAGE": "text", "REASONING_MESSAGE": "reasoning", "TOOL_CALL": "result", "ACTIVITY": "activity"}


class Output:
    def __init__(
        self, log: RunLog, notes: Notes, replay: Replay | None, run_id: str, new_id: Callable[[], str]
    ) -> None:
        """There is a replay, empty at first, only if the agent is resumable."""
        self._log, self._notes, self._replay, self._new_id = log, notes, replay, new_id
        self._spans = Spans(log.carried_calls)  # as the agent has them; after a takeover the log's may differ
        self._opened_by: dict[Span, int] = {}
        self._kinds = {run_id: "prompt"}
        self._collected: list[Entry] | None = [] if replay and replay.entries else None
        self._putting_back = False
        self.outside = StepScope()

    @property
    def is_replaying(self) -> bool:
        return self._collected is not None

    def emit(self, item: Any) -> None:
        # Only a resumable agent's output has to be told apart by step.
        scope, log = (self._replay and current_scope.get()) or self.outside, self._log
        with log.lock:
            is_more_text = type(item) is str and scope.implicit and scope.implicit[0] == _TEXT
            if is_more_text and 0 < len(item) <= MERGED_CHARACTERS and self._collected is None and not log.closed:
                log.add_delta(scope.implicit, item, scope.origin)  # type: ignore[arg-type]
            else:
                self.add(item, scope)
        log.keep_up()

    def add(self, item: Any, scope: StepScope) -> None:
        """Call with the log's lock."""
        if self._log.closed:
            raise Halt
        scope = scope if self._replay else self.outside
        if not isinstance(item, str):
            self._event(checked(item), scope)
        elif item:
            self._chunk(_TEXT, {"delta": item}, scope)

    def end_implicit(self, scope: StepScope) -> None:
        """At the edge of a step. A resumable agent's plain strings on either side of it are separate messages."""
        with self._log.lock:
            if self._log.closed:
                raise Halt
            if self._replay:
                self._close_implicit(scope)

    def put_back(self, event: Json, execution: int) -> None:
        """During a replay: an event from the log, of a step that will not run again."""
        with self._log.lock:
            self._putting_back = True
            try:
                self._event(dict(event), StepScope(execution=execution))
            finally:
                self._putting_back = False

    def end_replay(self) -> None:
        with self._log.lock:
            if self._log.closed:
                raise Halt
            wanted, self._collected = self._collected, None
            assert self._replay is not None and wanted is not None
            logged = (event for event, _ in self._replay.entries)
            for event, record in correction(logged, self._log.spans, wanted, self._spans):
                self._log.add(event, record)
            self._log.hurry()

    def close_opened_by(self, executions: Collection[int], scope: StepScope) -> None:
        """For a step that was cut off, and will never close them."""
        with self._log.lock:
            for span, closer in reversed([*self._spans.open.items()]):
                if self._opened_by[span] in executions:
                    self._write(cut_off(closer), scope)

    def _event(self, event: Json, scope: StepScope) -> None:
        kind = event["type"]
        if kind in _PASSING:
            self._write(event, scope)
            return
        if "messageId" in event:
            self._give_own_id(event)
        if event.get("toolCallId") in self._log.carried_calls and kind != "TOOL_CALL_RESULT":
            return  # a call that was approved is already in the history, from the run that asked
        if kind in DELTAS:
            self._delta(event, scope)
        elif kind in CHUNKS:
            self._chunk(CHUNKS[kind], event, scope)
        elif kind in OPENERS:
            if message_of(event):
                self._close_implicit(scope)
            self._open(event, scope)
        elif kind in CLOSERS:
            self._close(event, scope)
        elif kind == "TOOL_CALL_RESULT":
            self._close_implicit(scope)
            self._result(event, scope)
        elif kind.startswith("ACTIVITY_"):
            self._write(event, scope)
        elif kind == "RUN_ERROR":
            raise AgentError(event.get("code", "agent_error"), event["message"])
        elif kind == "RUN_FINISHED":
            self._notes.add(finished=loads(self._log.encode(event)))
        # RUN_STARTED and MESSAGES_SNAPSHOT are dropped: the run's start and the history are the runtime's.

    def _give_own_id(self, event: Json) -> None:
        """A message whose id belongs to another would overwrite it, so it gets one that follows from that id."""
        kind = _KINDS.get(event["type"].rpartition("_")[0])
        owner = f"result-{event['toolCallId']}" if kind == "result" else kind
        while owner and self._kinds.setdefault(event["messageId"], owner) != owner:
            event["messageId"] += f"-{kind}"

    def _open(self, event: Json, scope: StepScope) -> None:
        kind = event["type"]
        if not self._spans.fits(event):
            return
        if kind in _DEFAULT_ROLES:
            event.setdefault("role", _DEFAULT_ROLES[kind])
        if kind == "TOOL_CALL_START":
            while self._kinds.setdefault(parent := str(message_of(event)), "text") != "text":
                event["parentMessageId"] = f"{parent}-text"
        self._opened_by[kind, event[OPENERS[kind][0]]] = scope.execution
        self._write(event, scope)

    def _close(self, event: Json, scope: StepScope) -> None:
        id_field, opener = CLOSERS[event["type"]]
        if scope.implicit and (DELTAS[scope.implicit[0]][1], scope.implicit[1]) == (opener, event[id_field]):
            scope.implicit = None
        if self._spans.fits(event) or opener == "SUBAGENT_STARTED":  # which the log may have from another attempt
            self._write(event, scope)

    def _delta(self, event: Json, scope: StepScope) -> None:
        id_field, opener = DELTAS[event["type"]]
        if (opener, event[id_field]) not in self._spans.open:
            if opener not in _DEFAULT_ROLES:
                raise invalid("TOOL_CALL_ARGS needs a call that is open")
            within = {"subagentRunId": event["subagentRunId"]} if "subagentRunId" in event else {}
            self._open({"type": opener, id_field: event[id_field], **within}, scope)
        if event["delta"]:
            event.pop("timestamp", None)  # so that it can merge with its neighbours
            self._write(event, scope)

    def _chunk(self, kind: str, chunk: Json, scope: StepScope) -> None:
        id_field, opener = DELTAS[kind]
        current = scope.implicit[1] if scope.implicit and scope.implicit[0] == kind else None
        span_id = chunk.get(id_field) or current or self._new_id()
        if span_id != current:
            self._close_implicit(scope)
            details = {key: value for key, value in chunk.items() if key != "delta"}
            self._open(checked({**details, "type": opener, id_field: span_id}), scope)
            scope.implicit = (kind, span_id)
        self._delta({"type": kind, id_field: span_id, "delta": chunk.get("delta", "")}, scope)

    def _close_implicit(self, scope: StepScope) -> None:
        if scope.implicit:
            id_field, opener = DELTAS[scope.implicit[0]]
            closer = self._spans.open.get((opener, scope.implicit[1]))
            self._close(closer or {"type": OPENERS[opener][1], id_field: scope.implicit[1]}, scope)

    def _result(self, event: Json, scope: StepScope) -> None:
        call = event["toolCallId"]
        if call not in self._spans.calls:
            raise invalid("TOOL_CALL_RESULT needs a call of this turn")
        if call not in self._spans.results:
            self._close({"type": "TOOL_CALL_END", "toolCallId": call}, scope)
            self._write(event, scope)

    def _write(self, event: Json, scope: StepScope) -> None:
        record: Record | None = REPAIR if self._putting_back else scope.origin
        replay = self._replay
        is_repeat = replay and record is None and belongs_to_no_message(event) and replay.take_logged(event)
        if is_repeat:
            pass
        elif self._collected is None:
            self._log.add(event, record)
        else:
            if replay and isinstance(record, Origin):
                record = Origin(execution=scope.execution, before=replay.position)
            # A copy, since the agent may change its objects before they are written.
            self._collected.append(Entry(loads(self._log.encode(event)), record))
        if event["type"] != "CUSTOM":
            self._spans.observe(event)
