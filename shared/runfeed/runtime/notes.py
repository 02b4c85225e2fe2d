"""What an agent does through its context besides emitting: state, usage, interrupts and private data.

Outside steps a replay does these again by itself. Within a step each is also noted for the log, since a finished
step's function does not run again. Changes to the state outside steps are noted too, because a run that fails keeps
its steps' changes, and those may rest on them.
"""

from collections import deque
from typing import Any

from runfeed.core.codec import Json
from runfeed.core.log import OUTSIDE, Note
from runfeed.core.replay import Replay
from runfeed.runtime.scope import current_execution
from runfeed.runtime.state import TrackedState


class Notes:
    def __init__(self, state: Json, replay: Replay) -> None:
        self._replay = replay
        self._unlogged: deque[Note] = deque()
        self._kept: deque[tuple[str, Any]] = deque()
        self.state = TrackedState(state, lambda execution, change: self._note(execution, state=change))
        self.usage: list[Json] = []
        self.interrupts: list[Json] = []
        self.finished: Json = {}  # a RUN_FINISHED that the agent produced itself

    def add(self, **what: Json) -> None:
        """Takes a `usage`, an `interrupt` or a `finished`, as plain data."""
        self._take(self._note(current_execution(), **what))

    def keep(self, message_id: str, data: Any) -> None:
        self._kept.append((message_id, data))

    def restore(self, note: Note) -> None:
        if note.state:
            self.state.restore(note.state)
        self._take(note)

    def for_record(self) -> Json:
        """The fields of a `Carrier`. Other threads may go on adding meanwhile."""
        self.state.compare()
        notes = [self._unlogged.popleft() for _ in range(len(self._unlogged))]
        return {"notes": notes, "kept": self.take_kept()}

    def take_kept(self) -> Json:
        return dict(self._kept.popleft() for _ in range(len(self._kept)))

    def _note(self, execution: int, **what: Any) -> Note:
        note = Note(execution=execution, before=self._replay.position, **what)
        if execution != OUTSIDE or note.state:
            self._unlogged.append(note)
        return note

    def _take(self, note: Note) -> None:
        self.usage += [note.usage] if note.usage else []
        self.interrupts += [note.interrupt] if note.interrupt else []
        self.finished = note.finished or self.finished
