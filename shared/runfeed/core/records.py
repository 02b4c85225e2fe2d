"""What is stored. Times are epoch milliseconds."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from runfeed.core.codec import Json, digest, utf8
from runfeed.core.messages import Message, from_format_1
from runfeed.core.states import State, Stop
from runfeed.errors import Problem

if TYPE_CHECKING:
    Messages = list[Message]
else:
    Messages = list[Any]  # so that pydantic does not check each message at every load

FORMAT: Literal[2] = 2
ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}"
_ID = re.compile(ID_PATTERN)


def check_id(value: str) -> str:
    if not _ID.fullmatch(value):
        raise Problem("bad_id", "An id is 1 to 128 of A-Z a-z 0-9 _ - . : and begins with a letter or digit.")
    return value


def owner_of(user: str) -> str:
    return digest(utf8(user))


class Scope(NamedTuple):
    """One user's session. Every stored key begins with `key`, so another user's data cannot be named."""

    owner: str
    session_id: str

    @classmethod
    def of(cls, user: str, session_id: str) -> Self:
        return cls(owner_of(user), check_id(session_id))

    @classmethod
    def parse(cls, key: str) -> Self:
        return cls(*key.split("/"))

    @property
    def key(self) -> str:
        return f"{self.owner}/{self.session_id}"


@dataclass(frozen=True)
class AtMost:
    """In a condition on a record: a number that is no larger than this."""

    limit: int


class Extensible(BaseModel):
    """Keeps the fields that it does not know, so that copying a record forward loses nothing."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Record(Extensible):
    format: Literal[1, 2] = FORMAT


class Prompt(Extensible):
    text: str
    blob: str | None = None  # holds the whole text when `text` is only its start
    metadata: Json | None = None
    replaces: str | None = None
    resume: list[Json] | None = None


class Chunk(NamedTuple):
    first: int
    last: int
    name: str


class SavedState(Extensible):
    """A small state itself, or the name of the blob that holds a large one."""

    value: Json | None = None
    blob: str | None = None


class Head(Record):
    version: int = 0
    token: str | None = None  # of the write that made this version
    snapshot: str | None = None
    active: str | None = None
    stop: Stop | None = None
    paused: bool = False  # approvals are pending
    latest: str | None = None  # the run that became active last
    count: int = 0  # messages in the history
    epoch: int = 0  # times that the history was cut back
    title: str | None = None  # None until the first prompt
    updated: int = 0
    deleted: int | None = None
    due: int | None = None  # of a tombstone's next purge


class Run(Record):
    id: str
    state: State
    prompt: Prompt
    user: str | None = None
    digest: str | None = None  # of the first request; None when Stop overtook it
    claim: str | None = None  # token of the request that made this record
    previous: str | None = None  # the run that was active before it
    started: int | None = None
    attempt: int = 0
    holder: str | None = None
    due: int | None = None  # the end of the lease, or of the wait for a worker
    tries: int = 0  # hand-overs since a step last finished
    stop: Stop | None = None
    position: int | None = None  # of its user message in the history
    last_seq: int | None = None
    chunks: list[Chunk] | None = None
    error: Json | None = None
    usage: Json | None = None
    state_before: SavedState | None = None  # the agent's state when it began, for `replaces` to go back to
    token_key: str | None = None  # signs the tokens for its events

    def is_overdue(self, now: int) -> bool:
        return self.due is not None and self.due <= now


class QueueItem(Extensible):
    id: str
    prompt: Prompt
    held: bool = False
    before: str | None = None  # what the last move asked for
    changed: dict[str, int] = Field(default_factory=dict)  # the version that last changed each field


class PageRef(NamedTuple):
    number: int
    end: int
    name: str


class Page(Record):
    """The messages from index `start` on, and the way to the pages before them."""

    start: int = 0
    messages: Messages = Field(default_factory=list)
    earlier: list[PageRef] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Json) -> Json:
        if stored.get("format") != 1:
            return stored
        return {**stored, "format": FORMAT, "messages": list(map(from_format_1, stored["messages"]))}

    @property
    def end(self) -> int:
        return self.start + len(self.messages)

    def plain(self) -> Json:
        """As it is stored. The messages are plain data already, and copying them would take longest."""
        return {**self.model_dump(exclude={"messages"}), "messages": self.messages}


class Snapshot(Page):
    queue: list[QueueItem] = Field(default_factory=list)
    approvals: list[Json] = Field(default_factory=list)
    state: Json = Field(default_factory=dict)
    state_blob: str | None = None  # a blob that is known to hold a state, which saves storing the same one again


class Slot(NamedTuple):
    """One batch of a run's events: JSON lines, or a chunk that ends with them."""

    first: int
    last: int
    attempt: int
    token: str
    at: int  # when its writer sent it
    pace: int = 0  # how soon the writer expects to send the next, or 0 if it cannot tell
    terminal: bool = False
    lines: bytes | None = None
    chunk: Chunk | None = None


class Job(NamedTuple):
    """What a worker is invoked with: ids only."""

    session: str
    run: str
    snapshot: str | None = None  # a hint that saves reading the head; empty if the session has no snapshot yet
