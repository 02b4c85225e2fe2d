"""What a step did to `ctx.state`, in a form that can be applied again.

Applied in order to the same state, changes give the same result. But the changes of a step that never finished are
left out, and then another step's may meet a state that it did not see. So a change says what was done, and not only
what came of it: an item was added to a list, a counter went up by one.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeGuard

from pydantic import BaseModel, ConfigDict

from runfeed.core.codec import Json, dumps

Path = list[str]


class StateChange(BaseModel):
    """By `op`:

    set      the value becomes `new`
    delete   the key is removed
    count    a number goes from `old` to `new`, or else changes by as much
    splice   in a list of `length` items, those in `old` from `index` on give way to those in `new`
    extend   a text of `length` characters gains `new`
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    op: Literal["set", "delete", "count", "splice", "extend"]
    path: Path
    old: Any = None
    new: Any = None
    index: int = 0
    length: int = 0


def changes(
    before: Json, after: Json, was_read: Callable[[Path], bool], path: Path | None = None
) -> Iterator[StateChange]:
    """`was_read` tells whether the step looked at a value, and so may have worked out the new one from it."""
    for key in before:
        if key not in after:
            yield StateChange(op="delete", path=[*(path or ()), key])
    for key, new in after.items():
        old, at = before.get(key), [*(path or ()), key]
        if key in before and _same(old, new):
            continue
        if isinstance(new, dict) and (isinstance(old, dict) or (new and key not in before)):
            yield from changes(old or {}, new, was_read, at)
        elif isinstance(new, list) and (isinstance(old, list) or key not in before):
            yield _splice(at, old or [], new)
        elif _is_number(new) and (_is_number(old) or key not in before) and was_read(at):
            yield StateChange(op="count", path=at, old=old or 0, new=new)
        elif isinstance(new, str) and isinstance(old, str) and new.startswith(old) and was_read(at):
            yield StateChange(op="extend", path=at, new=new[len(old) :], length=len(old))
        else:
            yield StateChange(op="set", path=at, new=new)


def apply(state: Json, change: StateChange, adopt: Callable[[Any], Any]) -> None:
    """Changes the state in place, so that references into it stay good. `adopt` copies a value that goes into it."""
    *parents, key = change.path
    for parent in parents:
        if not isinstance(state.get(parent), dict):
            if change.op == "delete":
                return
            state[parent] = adopt({})
        state = state[parent]
    current = state.get(key)
    match change.op:
        case "delete":
            state.pop(key, None)
        case "set":
            state[key] = adopt(change.new)
        case "count":
            base = current if _is_number(current) else 0
            state[key] = change.new if base == change.old else base + change.new - change.old
        case "extend":
            state[key] = (current if isinstance(current, str) else "") + change.new
        case "splice":
            if not isinstance(current, list):
                state[key] = adopt([])
            _apply_splice(state[key], change, [adopt(item) for item in change.new])


def _splice(path: Path, old: list[Any], new: list[Any]) -> StateChange:
    shortest = min(len(old), len(new))
    start = next((n for n in range(shortest) if not _same(old[n], new[n])), shortest)
    tail = next((n for n in range(shortest - start) if not _same(old[-1 - n], new[-1 - n])), shortest - start)
    removed, added = old[start : len(old) - tail], new[start : len(new) - tail]
    return StateChange(op="splice", path=path, old=removed, new=added, index=start, length=len(old))


def _apply_splice(items: list[Any], change: StateChange, added: list[Any]) -> None:
    end = change.index + len(change.old)
    if len(items) == change.length and _same(items[change.index : end], change.old):
        for offset, item in enumerate(added[: len(change.old)]):
            # An item that was edited keeps its identity, since the agent may hold it.
            if isinstance(item, dict) and isinstance(held := items[change.index + offset], dict) and len(added) == 1:
                held.clear()
                held.update(item)
                added[offset] = held
        items[change.index : end] = added
        return
    for item in change.old:
        if item in items:
            items.remove(item)
    index = len(items) if end == change.length else change.index
    items[index:index] = added


def _same(one: Any, other: Any) -> bool:
    """Python takes 1, 1.0 and True for equal."""
    return bool(one == other) and dumps(one) == dumps(other)


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float)
