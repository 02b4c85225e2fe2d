"""One change to a session, worked out in memory before it is committed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runfeed.core.codec import clip, digest, dumps
from runfeed.core.messages import parts_of
from runfeed.core.records import Head, Prompt, QueueItem, Run, Snapshot
from runfeed.core.states import State
from runfeed.settings import Settings

TITLE_CHARACTERS = 80


@dataclass
class RunUpdate:
    expect: tuple[State, ...]
    fields: dict[str, Any]


class Draft:
    def __init__(self, head: Head, load: Callable[[], Snapshot], settings: Settings, now: int, retry: bool) -> None:
        self.before = head
        self.head = head.model_copy()
        self.version = head.version + 1
        self.settings = settings
        self.now = now
        self.lease_end = now + round(settings.lease_seconds * 1000)
        self.retry = retry  # an earlier try at this change lost a race, or may have committed
        self.claims: dict[str, Run] = {}
        self.updates: dict[str, RunUpdate] = {}
        self.objects: dict[str, bytes] = {}  # to be stored before the commit
        self.started: QueueItem | None = None
        self._load = load
        self._loaded: Snapshot | None = None
        self._snapshot: Snapshot | None = None

    @property  # before Python 3.12, cached_property would hold one lock for all drafts while it reads
    def snapshot(self) -> Snapshot:
        """A copy to change, read on first use. The messages in it are shared, and are never changed in place."""
        if self._snapshot is None:
            self._loaded = old = self._load()
            queue = [item.model_copy(update={"changed": dict(item.changed)}) for item in old.queue]
            self._snapshot = old.model_copy(update={"queue": queue, "messages": list(old.messages)})
        return self._snapshot

    @property
    def has_snapshot(self) -> bool:
        return self._loaded is not None

    @property
    def snapshot_changed(self) -> bool:
        return self._loaded is not None and self.snapshot != self._loaded

    @property
    def changed(self) -> bool:
        return bool(self.claims or self.updates) or self.head != self.before or self.snapshot_changed

    @property
    def states(self) -> dict[str, State]:
        """The states that this change gives to runs."""
        moved = {run_id: update.fields["state"] for run_id, update in self.updates.items() if "state" in update.fields}
        return moved | {run.id: run.state for run in self.claims.values()}

    def add_object(self, folder: str, value: object) -> str:
        """Objects are named by their content, so a change that is tried again leaves no copies behind."""
        data = dumps(value)
        name = digest(data)
        self.objects[f"{folder}/{name}"] = data
        return name

    def prompt(self, text: str, **fields: Any) -> Prompt:
        start = clip(text, self.settings.inline_bytes)
        blob = None if start == text else self.add_object("blobs", {"parts": parts_of(text)})
        return Prompt(text=start, blob=blob, **fields)

    def claim(self, run: Run) -> None:
        self.claims[run.id] = run
        self.head.updated = self.now
        if self.head.title is None and run.state == "queued":
            self.head.title = " ".join(run.prompt.text.split())[:TITLE_CHARACTERS]

    def update(self, run_id: str, expect: tuple[State, ...], **fields: Any) -> None:
        if run_id in self.claims:
            self.claims[run_id] = self.claims[run_id].model_copy(update=fields)
        else:
            self.updates.setdefault(run_id, RunUpdate(expect, {})).fields.update(fields)
