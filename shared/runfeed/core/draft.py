"""One change to a session, worked out in memory before it is committed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runfeed.core.codec import clip, digest, dumps
from runfeed.core.lifecycle import State, sources
from runfeed.core.records import Head, Prompt, QueueItem, Run, Snapshot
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
        blob = None if start == text else self.add_object("blobs", {"content": text})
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

    def move(self, run_id: str, state: State, **fields: Any) -> None:
        self.update(run_id, sources(state), state=state, **fields)

    def start(self, item: QueueItem) -> None:
        due = self.now + round(self.settings.lease_seconds * 1000)
        self.move(item.id, "pending", due=due, started=self.now, previous=self.head.latest)
        self.head.active = self.head.latest = item.id
        self.head.updated = self.now
        self.started = item

    def promote(self) -> None:
        """The end of every change: a session that is free takes the first prompt that is not held."""
        if self.head.active or self.head.paused or self.head.deleted or self._loaded is None:
            return
        for item in self.snapshot.queue:
            if not item.held:
                self.snapshot.queue.remove(item)
                self.start(item)
                return
