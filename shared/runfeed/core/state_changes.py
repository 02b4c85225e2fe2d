"""What a step did to `ctx.state`, in a form that can be applied again.

Applied in order to the same state, changes give the same result. But the changes of a step that never finished are
left out, and then another step's may meet a state that it did not see. So a change says what was done, and not only
what came of it: an item was added to a list, a counter went up by one.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from runfeed.core.codec import Json, dumps
from runfeed.core.exact_json import decode, encode

Path = list[Any]  # keys of dicts, from the state inwards
Op = Literal["set", "delete", "renew", "count", "extend", "edit", "splice"]


class StateChange(BaseModel):
    """`old` and `new` are in the form of `exact_json`. By `op`:

    set      the value becomes `new`
    delete   the key is removed
    renew    a list or dict gives way to a copy, so that whoever holds the old one does not see the changes that follow
    count    a number goes from `old` to `new`, or else changes by as much
    extend   a text gains `new`
    edit     in a list, the dict `old` at `index` is changed as it was into `new`
    splice   in a list of `length` items, those in `old` from `index` on give way to those in `new`
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    op: Op
    path: Path
    old: Any = None
    new: Any = None
    index: int = 0
    length: int = 0
    continues: bool = False  # it was found together with the change before it


def changes(
    before: Json, after: Json, was_read: Callable[[Path], bool], path: Path | None = None
) -> Iterator[StateChange]:
    """`was_read` tells whether the step looked at a value, and so may have worked out the new one from it."""
    for key in before:
        if key not in after:
            yield _change("delete", [*(path or ()), key])
    for key, new in after.items():
        old, at = before.get(key), [*(path or ()), key]
        if key in before and _same(old, new):
            continue
        if isinstance(new, dict) and (isinstance(old, dict) or (new and key not in before)):
            yield from changes(old or {}, new, was_read, at)
        elif isinstance(new, list) and (isinstance(old, list) or key not in before):
            yield from _list_changes(at, old or [], new)
        elif _can_add(before.get(key, 0), new) and was_read(at):
            yield _change("count", at, before.get(key, 0), new)
        elif isinstance(new, str) and isinstance(old, str) and new.startswith(old) and was_read(at):
            yield _change("extend", at, new=new[len(old) :])
        else:
            yield _change("set", at, new=new)


def apply(state: Json, change: StateChange, adopt: Callable[[Any], Any], done: set[bytes] | None = None) -> None:
    """Changes the state in place, so that references into it stay good. `adopt` copies a value that goes into it.

    An object that the state holds twice has its changes under both paths. Changes that were found together share a
    `done`, so that they are made to it once.
    """
    *parents, key = change.path
    for parent in parents:
        if not isinstance(state.get(parent), dict):
            if change.op == "delete":
                return
            state[parent] = adopt({})
        state = state[parent]
    current, old, new = state.get(key), decode(change.old), decode(change.new)
    if change.op in ("edit", "splice") and not isinstance(current, list):
        state[key] = adopt([])
    if done is not None and change.op in ("count", "extend", "splice"):
        target = [id(state[key])] if change.op == "splice" else [id(state), key]
        if (mark := dumps([*target, change.old, change.new])) in done:
            return
        done.add(mark)
    match change.op:
        case "renew" if isinstance(current, dict):
            state[key] = adopt({})
            state[key].update(current)
        case "renew" if isinstance(current, list):
            state[key] = adopt([])
            state[key].extend(current)
        case "delete":
            state.pop(key, None)
        case "set":
            state[key] = adopt(new)
        case "count":
            base: Any = current if _can_add(current, old, new) else 0
            state[key] = new if base == old else base + new - old
        case "extend":
            state[key] = (current if isinstance(current, str) else "") + new
        case "edit":
            item = _edited_item(state[key], change.index, old, new, adopt)
            for inner in changes(old, new, lambda _: True):
                apply(item, inner, adopt, done)
        case "splice":
            _apply_splice(state[key], change, old, [*map(adopt, new)])


def _change(op: Op, path: Path, old: Any = None, new: Any = None, index: int = 0, length: int = 0) -> StateChange:
    return StateChange(op=op, path=path, old=encode(old), new=encode(new), index=index, length=length)


def _list_changes(path: Path, old: list[Any], new: list[Any]) -> Iterator[StateChange]:
    shortest = min(len(old), len(new))
    start = next((n for n in range(shortest) if not _same(old[n], new[n])), shortest)
    tail = next((n for n in range(shortest - start) if not _same(old[-1 - n], new[-1 - n])), shortest - start)
    removed, added = old[start : len(old) - tail], new[start : len(new) - tail]
    moved = {*map(dumps, removed)} & {*map(dumps, added)}
    done = 0
    for was, now in zip(removed, added, strict=False):
        if not _same(was, now):
            if not (isinstance(was, dict) and isinstance(now, dict)) or moved & {dumps(was), dumps(now)}:
                break
            if len(old) != len(new) and not _labels(was, now):
                break
            yield _change("edit", path, was, now, start + done)
        done += 1
    if removed[done:] or added[done:] or not old:
        yield _change("splice", path, removed[done:], added[done:], start + done, len(old))


def _labels(old: Json, new: Json) -> Json:
    """What an edit left alone, by which its item can be found again."""
    return {key: value for key, value in old.items() if key in new and _same(value, new[key])}


def _edited_item(items: list[Any], index: int, old: Json, new: Json, adopt: Callable[[Any], Any]) -> Any:
    labels = _labels(old, new)
    candidates = [item for item in (*items[index : index + 1], *items) if isinstance(item, dict)]
    # Other steps' edits may be missing from it, so most of its labels are enough.
    likeness = [len(_labels(labels, item)) + _same(item, old) for item in candidates]
    if candidates and 2 * max(likeness) >= len(labels) and (max(likeness) or index < len(items)):
        return candidates[likeness.index(max(likeness))]
    items.insert(index, item := adopt(labels))  # the step that added it never finished
    return item


def _apply_splice(items: list[Any], change: StateChange, removed: list[Any], added: list[Any]) -> None:
    end = change.index + len(removed)
    if len(items) == change.length and _same(items[change.index : end], removed):
        # An item that only moved stays the same object, since the agent may hold it.
        held: dict[bytes, list[Any]] = {}
        for item in reversed(items[change.index : end]):
            held.setdefault(dumps(encode(item)), []).append(item)
        items[change.index : end] = [(held.get(dumps(encode(item))) or [item]).pop() for item in added]
        return
    for gone in removed:
        if (found := next((n for n, item in enumerate(items) if _same(item, gone)), None)) is not None:
            del items[found]
    index = len(items) if end == change.length else change.index
    items[index:index] = added


def _same(one: Any, other: Any) -> bool:
    """Python takes 1, 1.0 and True for equal."""
    return bool(one == other) and dumps(one) == dumps(other)


def _can_add(*values: Any) -> bool:
    kinds = set(map(type, values))
    return kinds <= {int, float} or kinds <= {int, Decimal}
