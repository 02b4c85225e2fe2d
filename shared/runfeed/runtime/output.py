"""Turning whatever an agent produces into a well-formed sequence of events."""

from dataclasses import dataclass, field
from typing import Any

from runfeed.core.batch import MERGED_CHARACTERS
from runfeed.core.codec import Json
from runfeed.core.event_checks import checked, invalid
from runfeed.core.events import CHUNKS, CLOSERS, DELTAS, OPENERS, message_of
from runfeed.core.replay import Replay
from runfeed.errors import AgentError, Halt
from runfeed.runtime.journal import Journal

_TEXT = "TEXT_MESSAGE_CONTENT"
_PASSING = frozenset(("CUSTOM", "RAW", "STATE_SNAPSHOT", "STATE_DELTA", "ACTIVITY_SNAPSHOT", "ACTIVITY_DELTA"))
_DEFAULT_ROLES = {"TEXT_MESSAGE_START": "assistant", "REASONING_MESSAGE_START": "reasoning"}


@dataclass
class Lane:
    """The output of one step, or of the agent outside any step."""

    step: str | None = None
    implicit: tuple[str, str] | None = None  # the delta type and id of a span that was opened for strings or chunks
    opened: set[tuple[str, str]] = field(default_factory=set)  # its messages and calls that are still open
    messages: set[str] = field(default_factory=set)  # those that a takeover would supersede along with its next


class Output:
    def __init__(self, journal: Journal, replay: Replay | None) -> None:
        """There is a replay, empty at first, only if the agent is resumable."""
        self._journal, self._replay, self._spans = journal, replay, journal.turn.spans
        self.outside = Lane()
        self.finished: Json = {}  # a RUN_FINISHED that the agent produced itself
        self._produced = 0  # items outside any step
        self._checkpoint = 0
        self._messages = set(replay.makers).difference(replay.superseded()) if replay else set()

    def emit(self, item: Any, lane: Lane) -> None:
        journal = self._journal
        with journal.lock:
            if journal.closed:
                raise Halt
            maker: Json | None = None
            if self._replay and lane.step:
                maker = {"step": lane.step}
            elif self._replay:
                maker = {"n": self._produced}
                self._produced += 1
                if self._replay.already_logged(maker["n"]):
                    return
            if not isinstance(item, str):
                self._event(checked(item), lane, maker)
            elif lane.implicit and lane.implicit[0] == _TEXT and 0 < len(item) <= MERGED_CHARACTERS:
                journal.add_delta(lane.implicit, item)
            elif item:
                self._chunk(_TEXT, {"delta": item}, lane, maker)
        journal.keep_up()

    def pause(self, lane: Lane) -> int:
        """At the edge of a step: ends a resumable agent's implicit message, and gives the checkpoint to record."""
        if self._replay:
            self._close_implicit(lane)
            if not self.outside.opened:
                self._checkpoint = self._produced
                self.outside.messages.clear()
        return self._checkpoint

    def restore(self, step: str, results: list[Json]) -> None:
        """A finished step does not run again, so its results are given again for calls that were made again."""
        for result in results:
            if result["toolCallId"] in self._spans.calls:
                self.emit(result, Lane(step))

    def _event(self, event: Json, lane: Lane, maker: Json | None) -> None:
        kind = event["type"]
        if kind in _PASSING:
            self._journal.add(event, None if lane.step else maker)
        elif kind in DELTAS:
            self._delta(event, lane, maker)
        elif kind in CHUNKS:
            self._chunk(CHUNKS[kind], event, lane, maker)
        elif kind in OPENERS:
            if message_of(event):
                self._close_implicit(lane)
            self._open(event, lane, maker)
        elif kind in CLOSERS:
            self._close(event, lane)
        elif kind == "TOOL_CALL_RESULT":
            self._close_implicit(lane)
            self._result(event, lane, maker)
        elif kind == "REASONING_ENCRYPTED_VALUE":
            self._journal.add(event)
        elif kind == "RUN_ERROR":
            raise AgentError(event.get("code", "agent_error"), event["message"])
        elif kind == "RUN_FINISHED":
            self.finished = event
        # RUN_STARTED and MESSAGES_SNAPSHOT are dropped: the run's start and the history are the runtime's.

    def _open(self, event: Json, lane: Lane, maker: Json | None) -> None:
        kind = event["type"]
        span = (kind, event[OPENERS[kind][0]])
        if span not in self._spans.open:
            if kind in _DEFAULT_ROLES:
                event.setdefault("role", _DEFAULT_ROLES[kind])
            if message_id := message_of(event):
                lane.opened.add(span)
                if self._replay:
                    self._claim(event, message_id, lane)
            self._journal.add(event, maker)

    def _claim(self, event: Json, message_id: str, lane: Lane) -> None:
        """Only whole messages can be superseded, so a call cannot join one that a takeover might keep without it."""
        if message_id in self._messages and message_id not in lane.messages:
            event.pop("parentMessageId", None)
        lane.messages.add(str(message_of(event)))
        self._messages.add(str(message_of(event)))

    def _close(self, event: Json, lane: Lane) -> None:
        id_field, opener = CLOSERS[event["type"]]
        span = (opener, event[id_field])
        lane.opened.discard(span)
        if lane.implicit and (DELTAS[lane.implicit[0]][1], lane.implicit[1]) == span:
            lane.implicit = None
        if span in self._spans.open:
            self._journal.add(event)

    def _delta(self, event: Json, lane: Lane, maker: Json | None) -> None:
        id_field, opener = DELTAS[event["type"]]
        if (opener, event[id_field]) not in self._spans.open:
            if opener not in _DEFAULT_ROLES:
                raise invalid("TOOL_CALL_ARGS needs a call that is open")
            self._open({"type": opener, id_field: event[id_field]}, lane, maker)
        if event["delta"]:
            event.pop("timestamp", None)  # so that it can merge with its neighbours
            self._journal.add(event)

    def _chunk(self, kind: str, chunk: Json, lane: Lane, maker: Json | None) -> None:
        id_field, opener = DELTAS[kind]
        current = lane.implicit[1] if lane.implicit and lane.implicit[0] == kind else None
        span_id = chunk.get(id_field) or current or self._journal.turn.new_id()
        if span_id != current:
            self._close_implicit(lane)
            details = {key: value for key, value in chunk.items() if key != "delta"}
            self._open(checked({**details, "type": opener, id_field: span_id}), lane, maker)
            lane.implicit = (kind, span_id)
        self._delta({"type": kind, id_field: span_id, "delta": chunk.get("delta", "")}, lane, maker)

    def _close_implicit(self, lane: Lane) -> None:
        if lane.implicit:
            id_field, opener = DELTAS[lane.implicit[0]]
            self._close({"type": OPENERS[opener][1], id_field: lane.implicit[1]}, lane)

    def _result(self, event: Json, lane: Lane, maker: Json | None) -> None:
        call = event["toolCallId"]
        if call not in self._spans.calls:
            raise invalid("TOOL_CALL_RESULT needs a call of this turn")
        if call not in self._spans.results:
            self._close({"type": "TOOL_CALL_END", "toolCallId": call}, lane)
            self._journal.add(event, maker)
