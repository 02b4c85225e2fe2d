"""The JSON that the API answers with. These types annotate the Python client and generate the OpenAPI document."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from runfeed.core.states import State


class Failure(TypedDict):
    code: str
    message: str


class Run(TypedDict):
    id: str
    sessionId: str
    text: str
    state: State
    attempt: int
    lastSeq: NotRequired[int]
    error: NotRequired[Failure]
    usage: NotRequired[dict[str, int]]


class Clipped(TypedDict):
    """A long text is cut short. `url`, a path below the API's base, then gives the whole."""

    truncated: NotRequired[bool]
    url: NotRequired[str]


class ActiveRun(Clipped):
    id: str
    text: str


class QueueItem(ActiveRun):
    held: bool


class Approval(TypedDict):
    """An AG-UI interrupt."""

    id: str
    reason: str
    toolCallId: NotRequired[str]
    message: NotRequired[str]


class Function(TypedDict):
    name: str
    arguments: str


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: Function


class RunFacts(TypedDict):
    state: State
    error: NotRequired[Failure]
    usage: NotRequired[dict[str, int]]
    replaces: NotRequired[str]
    resume: NotRequired[list[dict[str, Any]]]


class Message(Clipped):
    """An AG-UI message."""

    id: str
    role: str
    content: NotRequired[str | list[Any] | dict[str, Any]]
    toolCalls: NotRequired[list[ToolCall]]
    toolCallId: NotRequired[str]
    error: NotRequired[str]
    activityType: NotRequired[str]
    subagentRunId: NotRequired[str]
    metadata: NotRequired[dict[str, Any]]
    run: NotRequired[RunFacts]


class Page(TypedDict):
    messageCount: int
    hasOlder: bool
    olderCursor: str | None
    endedBy: Literal["rows", "bytes", "start"]


class Messages(TypedDict):
    messages: list[Message]
    page: Page


class Status(TypedDict):
    version: int
    activeRun: ActiveRun | None
    queue: list[QueueItem]
    approvals: list[Approval]


class Session(Status, Messages):
    id: str


class SessionSummary(TypedDict):
    id: str
    title: str
    updatedAt: int


class SessionList(TypedDict):
    sessions: list[SessionSummary]
    nextCursor: str | None


class QueueChange(TypedDict):
    id: str
    text: NotRequired[str]
    held: NotRequired[bool]
    before: NotRequired[str | None]
    removed: NotRequired[bool]


class ChangeResult(TypedDict):
    id: str
    result: Literal["applied", "conflict", "gone", "full"]
    state: State | None


class PatchedQueue(TypedDict):
    version: int
    queue: list[QueueItem]
    results: list[ChangeResult]


class UIMessage(TypedDict):
    """A message as the AI SDK's useChat holds it."""

    id: str
    role: Literal["user", "assistant"]
    parts: list[dict[str, Any]]
    metadata: NotRequired[dict[str, Any]]


class UIMessages(TypedDict):
    messages: list[UIMessage]
    olderCursor: str | None
    activeRunId: str | None


class SeeOther(TypedDict):
    location: str


class RunToken(TypedDict):
    token: str
    url: str
    expiresAt: int


class ProblemDocument(TypedDict):
    """RFC 9457."""

    type: str
    title: str
    status: int
    code: str
    detail: str
