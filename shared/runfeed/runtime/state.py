"""`ctx.state`, and which step changed what in it.

All of a run's code shares one state, as it would a plain dict. Whenever someone new is about to use it, it is compared
with a copy, and the difference is put down to the previous user. There are three ways to learn of a new user:

- The state's dicts and lists are subclasses that report each use.
- A plain dict or list that the agent puts in stays the agent's own object, and reports nothing. So each task is taken
  for a user whenever the event loop runs it.
- Between tasks, the user is the sync step whose thread began last. One that returns takes the unreported changes.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from runfeed.core import state_changes
from runfeed.core.codec import DEEPEST, Json, checked_dumps, dumps, loads
from runfeed.core.log import OUTSIDE
from runfeed.core.state_changes import Path, StateChange
from runfeed.errors import AgentError
from runfeed.runtime.scope import current_execution


class TrackedState:
    def __init__(self, stored: Json, changed: Callable[[int, StateChange], object]) -> None:
        """`changed` is told of each change, with the number of the execution that made it."""
        self._changed = changed
        self.lock = threading.RLock()
        self._stored = dumps(stored)
        self._copy: Json = loads(self._stored)
        self._user = OUTSIDE
        self._in_threads: list[int] = []
        self._is_in_task = self._is_restoring = False
        self._plain_parts: set[int] = set()  # the ids of the containers that report nothing
        self._reads: set[tuple[int, str]] = set()  # by the present user: the id of a dict, and a key
        self.was_written = False  # since the last comparison, as far as has been reported
        self.problem: str | None = None  # why it could not be compared, at the last try
        self.value: Json = self.watched(self._copy)
        self._containers = dict(_containers(self.value, self._copy))
        self._restored: set[bytes] = set()

    def watched(self, value: Any) -> Any:
        """A copy of plain data, whose dicts and lists report their use."""
        if isinstance(value, dict):
            return _Dict(self, {key: self.watched(item) for key, item in value.items()})
        return _List(self, list(map(self.watched, value))) if isinstance(value, list) else value

    def use(self, execution: int) -> None:
        with self.lock:
            if execution != self._user and not self._is_restoring:
                self.compare()
                self._user = execution

    @contextmanager
    def used_by_task(self) -> Iterator[None]:
        self._is_in_task = True
        self.use(current_execution())
        try:
            yield
        finally:
            with self.lock:
                self._is_in_task = False
                if self._in_threads:
                    self.use(self._in_threads[-1])

    @contextmanager
    def used_by_thread(self) -> Iterator[None]:
        with self.lock:
            self._in_threads.append(execution := current_execution())
            self.use(execution)
        try:
            yield
        finally:
            with self.lock:
                self._in_threads.remove(execution)
                if not self._is_in_task:
                    self._user = self._user if self.was_written else execution
                    self.compare()
                    self.use(self._in_threads[-1] if self._in_threads else execution)

    def read(self, container: Json, key: str) -> None:
        self._reads.add((id(container), key))

    def holds(self, container: object) -> bool:
        return isinstance(container, _Dict | _List) or id(container) in self._plain_parts

    def replace(self, value: Json) -> None:
        with self.lock:
            self.use(current_execution())
            self.value, self.was_written = value, True

    def compare(self) -> None:
        with self.lock:
            if self.was_written or (self._plain_parts and not self._equals_copy()):
                for number, change in enumerate(self._changes()):
                    self._changed(self._user, change.model_copy(update={"continues": number > 0}))
            self._reads.clear()

    def restore(self, change: StateChange) -> None:
        """Applies a change from the log, and puts it down to nobody."""
        with self.lock:
            self.compare()
            self._is_restoring = True
            try:
                if not change.continues:
                    self._restored.clear()
                state_changes.apply(self.value, change, self.watched, self._restored)
                state_changes.apply(self._copy, change, lambda value: value)
                self._containers = dict(_containers(self.value, self._copy))
            finally:
                self._is_restoring, self.was_written = False, bool(self.problem)

    def final(self, most_bytes: int) -> Json:
        self._take_copy()
        if self.problem:
            raise invalid_state(self.problem)
        encoded = dumps(self._copy)
        if len(encoded) > most_bytes and encoded != self._stored:
            raise AgentError("state_too_large", f"The agent's state is over the limit of {most_bytes} bytes.")
        return dict(loads(encoded))

    def _changes(self) -> Iterator[StateChange]:
        before, held = self._copy, self._containers
        self._take_copy()
        if not self.problem:
            self._containers = dict(_containers(self.value, self._copy))
            for path, container in self._containers.items():
                if held.get(path, container) is not container:
                    yield StateChange(op="renew", path=[*path])
            yield from state_changes.changes(before, self._copy, self._was_read)

    def _equals_copy(self) -> bool:
        try:
            return bool(self.value == self._copy)
        except Exception:  # it now holds something that is not data
            return False

    def _take_copy(self) -> None:
        self._plain_parts = set()
        try:
            if not isinstance(self.value, dict):
                raise ValueError("it is not a dict")
            checked_dumps(copy := self._copied(self.value, DEEPEST))
        except ValueError as error:
            self.problem, self.was_written = str(error), True
        else:
            self._copy, self.problem, self.was_written = copy, None, False

    def _copied(self, value: Any, depth: int) -> Any:
        if not isinstance(value, dict | list | tuple):
            return value
        if not depth:
            raise ValueError(f"it is nested more than {DEEPEST} deep")
        if not isinstance(value, _Dict | _List):
            self._plain_parts.add(id(value))
        if isinstance(value, dict):  # a thread may be changing it, so it is read in one go
            return {key: self._copied(item, depth - 1) for key, item in [*value.items()]}
        items = [self._copied(item, depth - 1) for item in [*value]]
        return tuple(items) if isinstance(value, tuple) else items

    def _was_read(self, path: Path) -> bool:
        """Reads of a plain dict cannot be seen, so they are assumed."""
        holder: Any = self.value
        for key in path[:-1]:
            holder = dict.get(holder, key) if isinstance(holder, dict) else None
        return not isinstance(holder, _Dict) or (id(holder), path[-1]) in self._reads


def _containers(value: Json, copy: Json, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], object]]:
    """The lists and dicts that are reached through keys alone. The copy, which is known to be sound, leads the way."""
    for key, copied in copy.items():
        if isinstance(copied, dict | list) and isinstance(item := dict.get(value, key), type(copied)):
            yield (*path, key), item
            if isinstance(item, dict) and isinstance(copied, dict):
                yield from _containers(item, copied, (*path, key))


def invalid_state(problem: str) -> AgentError:
    return AgentError("invalid_state", f"The agent's state is not a JSON object: {problem}.")


def _reporting(method: Callable[..., Any], reads_key: bool = False) -> Callable[..., Any]:
    def reported(self: Any, *args: Any, **kwargs: Any) -> Any:
        with self.tracker.lock:
            self.tracker.use(current_execution())
            if reads_key:
                self.tracker.read(self, args[0])
            else:
                self.tracker.was_written = True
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
