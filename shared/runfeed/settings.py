"""Every setting. The field `lease_seconds` is read from `RUNFEED_LEASE_SECONDS`, and so on."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from runfeed.errors import SetupError

KIB = 1024
MIB = 1024 * KIB
OIDC_URL = r"^(https://[A-Za-z0-9.-]+|http://(127\.0\.0\.1|localhost))(:[0-9]+)?/\S*$"

Provider = Literal["openai", "anthropic", "google", "bedrock"]


def _origins(given: str | Iterable[str]) -> tuple[str, ...]:
    """Spelt as a browser sends them: in lower case, with no final slash and no default port."""
    words = given.replace(",", " ").split() if isinstance(given, str) else given
    origins = tuple(re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", word.lower().rstrip("/")) for word in words)
    for origin in origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]+)?", origin):
            raise ValueError(f"{origin} is not an origin such as https://app.example.com, with no path or wildcard")
    return origins


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    agent: str | None = None
    model: str = "demo"
    model_key_parameter: str | None = None
    model_key_secret: str | None = None
    model_key_provider: Annotated[Provider | None, BeforeValidator(lambda name: name and name.lower())] = None
    model_retries: int = Field(default=3, ge=0, le=10)
    model_silence_seconds: PositiveFloat = 120
    system_prompt: str = ""
    context_tokens: PositiveInt = 32_000

    sessions_table: str = "runfeed-sessions"
    tail_table: str = "runfeed-tail"
    bucket: str = "runfeed-data"
    worker_function: str = "runfeed-worker"

    lease_seconds: PositiveFloat = 15
    flush_ms: float | None = Field(default=None, ge=0, le=5000)
    poll_ms: float = Field(default=1, gt=0, le=5000)
    stream_seconds: PositiveFloat = 60
    handoff_seconds: PositiveFloat = 120
    retention_days: float = Field(default=0, ge=0)

    # A change commits in one transaction of at most 100 items, which bounds the queue and a patch.
    queue_items: int = Field(default=16, ge=1, le=64)
    page_messages: PositiveInt = 200
    page_bytes: int = Field(default=400_000, ge=KIB, le=2 * MIB)
    inline_bytes: int = Field(default=32 * KIB, ge=16, le=32 * KIB)
    text_bytes: PositiveInt = MIB
    metadata_bytes: int = Field(default=16 * KIB, ge=2, le=32 * KIB)
    body_bytes: PositiveInt = 5 * MIB
    body_values: PositiveInt = 200_000
    body_depth: int = Field(default=64, ge=4, le=200)
    event_bytes: PositiveInt = 8 * MIB
    run_bytes: int = Field(default=64 * MIB, ge=KIB, le=128 * MIB)
    state_bytes: PositiveInt = 256 * KIB
    user_runs: PositiveInt = 16
    user_streams: PositiveInt = 8
    total_streams: int = Field(default=0, ge=0, le=1000)  # of all users together; 0 is no limit

    jwks_url: str | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    auth_hook: str | None = None
    run_token_seconds: int = Field(default=900, ge=1, le=24 * 3600)
    cors_origins: Annotated[tuple[str, ...], BeforeValidator(_origins)] = ()

    # How the chat page signs in. The token URL's origin goes into a header, so it is held to a plain host.
    oidc_client_id: str | None = None
    oidc_authorize_url: str | None = Field(default=None, pattern=OIDC_URL)
    oidc_token_url: str | None = Field(default=None, pattern=OIDC_URL)

    # For `runfeed dev` only: a worker's time limit, the most workers at once, and the time between sweeps.
    dev_worker_seconds: PositiveFloat = 900
    dev_workers: PositiveInt = 128
    dev_sweep_seconds: PositiveFloat | None = None
    dev_logs: Literal["text", "json"] = "text"

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> Self:
        """An empty variable counts as unset, since that is how a template passes a parameter left blank."""
        given = {name: value for name in cls.model_fields if (value := environ.get(variable(name), "").strip())}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise SetupError(f"{variable(str(first['loc'][0]))}: {first['msg']}") from None


def variable(field: str) -> str:
    return f"RUNFEED_{field.upper()}"
