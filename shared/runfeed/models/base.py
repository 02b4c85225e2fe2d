"""What passes between the chat loop and a model, in no provider's dialect."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from runfeed.core.codec import Json
from runfeed.errors import AgentError


@dataclass(frozen=True)
class Call:
    """A past tool call. It carries its result, so that neither can be sent without the other."""

    id: str
    name: str
    arguments: str
    result: str
    failed: bool = False
    echo: Json = field(default_factory=dict)
    stored_id: str = ""


@dataclass(frozen=True)
class Message:
    """`echo` is what the model asked to have sent back with this message, such as its signed reasoning."""

    role: Literal["user", "assistant"]
    text: str
    calls: tuple[Call, ...] = ()
    echo: Json = field(default_factory=dict)
    signed_prefix: str | None = None  # if set, `echo` is valid only after the input that has this digest
    stored_id: str = ""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()


@dataclass(frozen=True)
class Text:
    delta: str


@dataclass(frozen=True)
class Reasoning:
    delta: str


@dataclass(frozen=True)
class CallDelta:
    """More arguments for the answer's call with this number. The first one opens the call."""

    number: int
    name: str
    delta: str


@dataclass(frozen=True)
class Source:
    """Something that the answer cites."""

    url: str = ""
    title: str = ""


@dataclass(frozen=True)
class Finish:
    """The last piece of an answer. `echo` and `call_echoes` (by number) come back with it in later requests.

    `signs_prefix` means that the provider takes `echo` back only if nothing before this answer has changed.
    """

    reason: Literal["complete", "length", "filtered"] = "complete"
    usage: dict[str, int] = field(default_factory=dict)
    echo: Json = field(default_factory=dict)
    call_echoes: dict[int, Json] = field(default_factory=dict)
    signs_prefix: bool = False


Piece = Text | Reasoning | CallDelta | Source | Finish


class Model(Protocol):
    name: str

    def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        """Yield one answer, ending with `Finish`, or raise `AgentError`."""


@dataclass(frozen=True)
class ProviderReport:
    """What a provider said about a failure. `message` can quote the key or the prompt."""

    status: int
    message: str = ""
    type: str = ""
    code: str = ""
    parameter: str = ""
    request_id: str = ""


class ModelError(AgentError):
    """A failed request. Its own message is fixed, and so is safe to show and to log."""

    report: ProviderReport | None = None
    hint = ""  # what the operator can do, if the cause is a known one


class ContextOverflow(ModelError):
    """The provider found the request too long. A shorter one may do."""

    def __init__(self) -> None:
        super().__init__("context_overflow", "This message is too long for the model. Send a shorter one.")


class Transient(ModelError):
    """The same request may succeed later."""

    def __init__(self, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(code, message)
        self.retry_after = retry_after
