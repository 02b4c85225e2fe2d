"""What a client may send."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from runfeed.core.codec import Json, digest, dumps, utf8
from runfeed.core.records import ID_PATTERN, check_id
from runfeed.errors import Problem
from runfeed.settings import Settings

PATCH_ITEMS = 64
# The room that each answer to an approval adds to the limit on them all: a decision and a short reason.
ANSWER_BYTES = 128

Id = Annotated[str, AfterValidator(check_id), Field(json_schema_extra={"pattern": f"^{ID_PATTERN}$"})]


class Request(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


class Answer(Request):
    """AG-UI's `ResumeEntry`."""

    # If it were ignored, a refusal in a misspelt or misplaced field would leave a bare `resolved`, which approves.
    model_config = ConfigDict(extra="forbid")

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None
    reason: str | None = None
    metadata: Json | None = None


class Send(Request):
    # A misspelt `ifBusy` or `replaces` would otherwise do something other than what was asked.
    model_config = ConfigDict(extra="forbid")

    id: Id
    text: str = ""
    if_busy: Literal["queue", "reject", "preempt", "steer"] = "queue"
    metadata: Json | None = None
    replaces: Id | None = None
    resume: list[Answer] | None = None

    @model_validator(mode="after")
    def _has_something_to_do(self) -> Self:
        if self.resume and self.replaces:
            raise ValueError("a run either answers approvals or replaces a turn, not both")
        if not self.resume:
            _refuse_blank(self.text)
        return self

    @property
    def answers(self) -> list[Json]:
        """As they were sent: a null payload is not an absent one."""
        return [answer.model_dump(by_alias=True, exclude_unset=True) for answer in self.resume or ()]

    @property
    def digest(self) -> str:
        return request_digest(self.text, self.replaces, self.answers)

    def check(self, settings: Settings) -> None:
        check_text(self.text, settings)
        said = [[answer.payload, answer.reason, answer.metadata] for answer in self.resume or ()]
        limits = {"metadata": settings.metadata_bytes, "resume": settings.metadata_bytes + ANSWER_BYTES * len(said)}
        for name, value in ("metadata", self.metadata), ("resume", said):
            if len(dumps(value)) > limits[name]:
                raise Problem("too_large", f"{name} is over the limit of {limits[name]} bytes.")


class ItemPatch(Request):
    """Unknown fields are ignored, so that a client may send back an item as it was given."""

    id: Id
    text: str | None = None
    held: bool | None = None
    before: Id | None = None
    removed: bool | None = None
    truncated: bool | None = None

    @model_validator(mode="after")
    def _text_is_usable(self) -> Self:
        if self.text is not None and not (self.removed or self.truncated):
            _refuse_blank(self.text)
        return self

    @property
    def moves(self) -> bool:
        return "before" in self.model_fields_set


class QueuePatch(Request):
    base_version: int = Field(ge=0)
    items: list[ItemPatch] = Field(max_length=PATCH_ITEMS)


def request_digest(text: str, replaces: str | None = None, answers: list[Json] | None = None) -> str:
    return digest(dumps([text, replaces, answers or None]))


def check_text(text: str, settings: Settings) -> None:
    if len(utf8(text)) > settings.text_bytes:
        raise Problem("too_large", f"text is over the limit of {settings.text_bytes} bytes.")


def _refuse_blank(text: str) -> None:
    if not text.replace("\u200b", "").replace("\ufeff", "").strip():
        raise ValueError("text is blank")
