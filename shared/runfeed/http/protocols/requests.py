"""What useChat and HttpAgent post. Both send their whole history, and only what is new is taken from it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from runfeed.core.codec import Json, digest, dumps, utf8
from runfeed.core.records import Run
from runfeed.core.requests import Answer, Id, Request
from runfeed.errors import Problem

# Keys of a run's metadata: the id by which the client knows the prompt, and the request that asked for the run.
CLIENT_ID = "clientMessageId"
REQUEST_ID = "requestId"


class ChatMessage(Request):
    id: str
    role: str
    parts: list[Json]
    metadata: Any = None


class ChatRequest(Request):
    """What useChat posts. Other fields, which come from its `body` option, join the run's metadata."""

    model_config = ConfigDict(extra="allow")

    id: Id
    messages: list[ChatMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    request_id: Id | None = None

    @property
    def regenerates(self) -> bool:
        return self.trigger == "regenerate-message"

    @property
    def subject(self) -> ChatMessage:
        """The prompt, or else the assistant's message whose approvals are answered."""
        if self.regenerates:
            named = [message for message in self.messages if message.role == "user"]
        else:
            named = [message for message in self.messages if message.id == self.message_id]
        return (named or self.messages)[-1]

    @property
    def metadata(self) -> Json:
        own = self.subject.metadata
        return (self.model_extra or {}) | (own if isinstance(own, dict) and self.subject.role == "user" else {})


class AgentMessage(Request):
    id: str
    role: str
    content: Any = None


class AgentRequest(Request):
    """What HttpAgent posts. `forwardedProps` becomes the run's metadata, but for `replaces` and `ifBusy`."""

    thread_id: Id
    run_id: Id
    messages: list[AgentMessage] = Field(default_factory=list)
    resume: list[Answer] | None = None
    forwarded_props: Any = None

    @property
    def prompt(self) -> AgentMessage | None:
        return self.messages[-1] if self.messages and self.messages[-1].role == "user" and not self.resume else None

    def send(self) -> Json | None:
        """The body of the native request, or None if this one can only attach to a run."""
        metadata = dict(self.forwarded_props) if isinstance(self.forwarded_props, dict) else {}
        options = {name: metadata.pop(name) for name in ("replaces", "ifBusy") if name in metadata}
        if self.resume:
            return {"id": self.run_id, "resume": self.resume, "metadata": metadata}
        if prompt := self.prompt:
            metadata[CLIENT_ID] = prompt.id
            return {"id": self.run_id, "text": text_of(prompt.content), "metadata": metadata, **options}
        return None


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str) for part in content
    ):
        raise Problem(
            "invalid_request", "A prompt can hold only text. Store a file elsewhere, and name it in metadata."
        )
    return "\n\n".join(part["text"] for part in content)


def answer_id(run_id: str) -> str:
    """The id of the assistant's one UI message in the turn that this run opens."""
    return f"{run_id}:answer"


def approval_id(run_id: str, interrupt: Json) -> str:
    """Names the run too, since an agent may use an interrupt's id again and an old answer must not fit a new call."""
    return f"{run_id}/{interrupt['id']}"


def revision_id(message_id: str, number: int) -> str:
    """useChat keeps a prompt's id through edits and regenerations. Each of those is a run with the next number."""
    return f"revision-{digest(utf8(message_id))}-{number}" if number else message_id


class Decisions(NamedTuple):
    asked_by: str
    run_id: str  # the same from every tab and at every repeat
    resume: list[Json]


def decisions(message: ChatMessage) -> Decisions:
    responded = [part.get("approval") for part in message.parts if part.get("state") == "approval-responded"]
    given = {item["id"]: item for item in responded if isinstance(item, dict) and isinstance(item.get("id"), str)}
    if not given:
        raise Problem("invalid_request", "The last message is neither a prompt nor an answer to an approval.")
    asked_by = list(given)[-1].partition("/")[0]
    resume = [
        {"interruptId": name.partition("/")[2], "status": "resolved", "payload": _decision(given[name])}
        for name in sorted(given)
        if name.startswith(f"{asked_by}/")
    ]
    return Decisions(asked_by, f"answer-{digest(dumps(asked_by))}", resume)


def _decision(approval: Json) -> Json:
    reason = approval.get("reason")
    return {"approved": approval.get("approved") is True} | ({"reason": reason} if reason else {})


def repeated(request: ChatRequest, revisions: Sequence[Run], same_text: bool, live: bool, newest: bool) -> Run | None:
    """The run that an edit or a regeneration has asked for before, if it is a repeat.

    The last revision is `live` if it is on its way to an answer, and `newest` if no turn has come after it.
    """
    last = revisions[-1]
    if request.request_id:
        return next((r for r in revisions if (r.prompt.metadata or {}).get(REQUEST_ID) == request.request_id), None)
    if not request.regenerates:
        return last if same_text and (live or newest) else None
    answers = [answer_id(run.id) for run in revisions]
    if request.message_id in answers:
        return None if request.message_id == answers[-1] or last.state == "withdrawn" else last
    # regenerate() with no message id posts the same bytes each time, so only the run's state can tell a repeat.
    return last if live else None
