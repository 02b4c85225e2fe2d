"""Who is asking."""

import asyncio
import inspect
import os
import pkgutil
import re
from collections.abc import Callable, Mapping
from typing import Self

from runfeed.errors import Problem, SetupError
from runfeed.settings import OIDC_URL, Settings, variable

LOCAL_USER = "local"

# Takes the request's headers, with names in lower case. Gives the user, or None if it has nothing to say.
Scheme = Callable[[dict[str, str]], str | None]

_JWT_SETTINGS = ("jwks_url", "jwt_issuer", "jwt_audience")
_NOTHING_SET = (
    "No sign-in is configured. Set RUNFEED_JWKS_URL, RUNFEED_JWT_ISSUER and RUNFEED_JWT_AUDIENCE, or RUNFEED_AUTH_HOOK."
)


class Authenticator:
    """Names the user of a request, by the sign-in hook and then by a bearer token."""

    def __init__(self, settings: Settings, local: bool = False) -> None:
        """Settings that cannot be used stop a local server. A deployment starts, and gives the reason to everyone."""
        self._schemes: list[Scheme] = []
        self._fault = _NOTHING_SET
        try:
            self._schemes = [scheme for scheme in (_hook(settings), _bearer(settings)) if scheme]
        except SetupError as error:
            if local:
                raise
            self._fault = str(error)
        if local and not self._schemes:
            self._schemes = [lambda _: LOCAL_USER]

    @classmethod
    def on_lambda(cls, settings: Settings) -> Self:
        """`sam local` sets AWS_SAM_LOCAL, and has one local user as `runfeed dev` does."""
        return cls(settings, local=os.environ.get("AWS_SAM_LOCAL") == "true")

    def require_configured(self) -> None:
        if not self._schemes:
            raise Problem("sign_in_not_configured", f"This deployment refuses everyone. {self._fault}")

    def user(self, headers: Mapping[str, str]) -> str:
        self.require_configured()
        lowered = {name.lower(): value for name, value in headers.items()}
        for scheme in self._schemes:
            if user := scheme(lowered):
                return user
        raise Problem("unauthorized", "Sign in: this request has no credentials that the server accepts.")


def _bearer(settings: Settings) -> Scheme | None:
    url, issuer, audience = values = [getattr(settings, field) for field in _JWT_SETTINGS]
    if not any(values):
        return None
    if missing := [variable(field) for field, value in zip(_JWT_SETTINGS, values, strict=True) if not value]:
        raise SetupError(f"Sign-in with bearer tokens also needs {' and '.join(missing)}.")
    if not re.match(OIDC_URL, url):
        raise SetupError("RUNFEED_JWKS_URL must be a whole https URL, or an http one on 127.0.0.1 or localhost.")
    from runfeed.http.bearer import Bearer  # PyJWT is slow to import

    return Bearer(url, issuer, audience)


def _hook(settings: Settings) -> Scheme | None:
    if not (reference := settings.auth_hook):
        return None
    try:
        hook = pkgutil.resolve_name(reference)
    except Exception as error:
        # Any caller can read this error, so it leaves out the message of whatever the module raised.
        cause = f"{type(error).__name__}{f' for {error.name}' if isinstance(error, ImportError) else ''}"
        raise SetupError(f"RUNFEED_AUTH_HOOK: cannot load {reference} as MODULE:NAME ({cause}).") from error
    if not callable(hook):
        raise SetupError(f"RUNFEED_AUTH_HOOK: {reference} must be MODULE:NAME of a function.")

    def scheme(headers: dict[str, str]) -> str | None:
        user = hook(headers)
        if inspect.iscoroutine(user):
            user = asyncio.run(user)
        # A hook that returns True for every good key would otherwise make all callers the same user.
        if user and not isinstance(user, str):
            raise TypeError(f"{reference} must return the user's id as text, or None, not {type(user).__name__}")
        return user or None

    return scheme
