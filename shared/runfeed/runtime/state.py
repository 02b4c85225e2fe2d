"""`ctx.state`, and which step changed what in it.

All of a run's code shares one state, as it would a plain dict. Its dicts and lists are subclasses that only say who is
about to use them. Whenever that is someone new, the state is compared with a copy, and the difference is put down to
the previous user. A plain dict or list that the agent puts in stays the agent's own object: changes to it are found by
the same comparison, and put down to whoever last used the state or last began a step.
"""

import threading
from collections.abc import Callable
from typing import Any

from runfeed.core import state_changes
from runfeed.core.codec import Json, checked_dumps, dumps, loads
from runfeed.core.log import OUTSIDE
from runfeed.core.state_changes import Path, StateChange
from runfeed.errors import AgentError
from runfeed.runtime.scope import current_execution


class TrackedState:
    def __init__(self, stored: Json, changed: Callable[[int, StateChange], object]) -> None:
        """`changed` is told of each change within a step, with the number of its execution."""
        self._changed = changed
        self.lock = threading.RLock()
        self._stored = self._encoded = dumps(stored)
        self._user = OUTSIDE
        self._restoring = False
        self._reads: set[tuple[int, str]] = set()  # by the present user: the id of a dict, and a key
        self.problem: str | None = None  # why it could not be compared, at the last try
        self.value: Json = self.watched(loads(self._encoded))

    def watched(self, value: Any) -> Any:
        """A copy of plain data, whose dicts and lists report their use."""
        if isinstance(value, dict):
            return _Dict(self, {key: self.watched(item) for key, item in value.items()})
        return _List(self, list(map(self.watched, value))) if isinstance(value, list) else value

    def use(self, execution: int) -> None:
        with self.lock:
            if execution != self._user and not self._restoring:
                self.compare()
                self._user = execution

    def read(self, container: Json, key: str) -> None:
        self._reads.add((id(container), key))

    def compare(self) -> None:
        with self.lock:
            try:
                encoded = self._encode()
            except ValueError as error:
                self.problem = str(error)
                return
            if encoded != self._encoded and self._user != OUTSIDE:
                for change in state_changes.changes(loads(self._encoded), loads(encoded), self._was_read):
                    self._changed(self._user, change)
            self._encoded, self.problem = encoded, None
            self._reads.clear()

    def restore(self, change: StateChange) -> None:
        """Applies a change from the log, and puts it down to nobody."""
        with self.lock:
            self.use(OUTSIDE)
            self._restoring = True
            try:
                state_changes.apply(self.value, change, self.watched)
            finally:
                self._restoring = False

    def final(self, most_bytes: int) -> Json:
        self.compare()
        if self.problem:
            raise invalid_state(self.problem)
        if len(self._encoded) > most_bytes and self._encoded != self._stored:
            raise AgentError("state_too_large", f"The agent's state is over the limit of {most_bytes} bytes.")
        return dict(loads(self._encoded))

    def _encode(self) -> bytes:
        if not isinstance(self.value, dict):
            raise ValueError("it is not a dict")
        return checked_dumps(self.value)

    def _was_read(self, path: Path) -> bool:
        """Reads of a plain dict cannot be seen, so they are assumed."""
        holder: Any = self.value
        for key in path[:-1]:
            holder = dict.get(holder, key) if isinstance(holder, dict) else None
        return not isinstance(holder, _Dict) or (id(holder), path[-1]) in self._reads


def invalid_state(problem: str) -> AgentError:
    return AgentError("invalid_state", f"The agent's state is not a JSON object: {problem}.")


def _reporting(method: Callable[..., Any], reads_key: bool = False) -> Callable[..., Any]:
    def reported(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self.tracker.lock:
            self.tracker.use(current_execution())
            if reads_key:
                self.tracker.read(self, args[0])
            return method(self, *args, **kwargs)

    return reported


class _Dict(dict[str, Any]):
    __slots__ = ("tracker",)

    def __init__(self, tracker: TrackedState, items: Json) -> None:
        dict.__init__(self, items)
        self.tracker = tracker

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy is no part of the state."""
        return dict, (dict(self),)

    def setdefault(self, key: str, default: Any = None, /) -> Any:
        """Callers use what this returns, so an empty default can be swapped for one that reports its use."""
        with self.tracker.lock:
            if key not in self:
                self[key] = self.tracker.watched(default) if type(default) in (dict, list) and not default else default
            return self[key]


class _List(list[Any]):
    __slots__ = ("tracker",)

    def __init__(self, tracker: TrackedState, items: list[Any]) -> None:
        list.__init__(self, items)
        self.tracker = tracker

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (list(self),)


for _name in ("__getitem__", "get"):
    setattr(_Dict, _name, _reporting(getattr(dict, _name), reads_key=True))
for _name in ("__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem", "update"):
    setattr(_Dict, _name, _reporting(getattr(dict, _name)))
for _name in (
    "__setitem__",
    "__delitem__",
    "__iadd__",
    "__imul__",
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "sort",
):
    setattr(_List, _name, _reporting(getattr(list, _name)))
