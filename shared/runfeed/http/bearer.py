"""OIDC bearer tokens, checked against the issuer's published keys."""

import math
import threading
import time

import jwt

from runfeed.errors import Problem
from runfeed.logs import logger

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
FRESH_SECONDS = 300  # a key that the issuer has withdrawn is accepted for this long
STALE_SECONDS = 3600  # or for this long, while the issuer cannot be reached
PAUSE_SECONDS = 3  # between fetches that fail, or that an unknown key id causes

_FETCH_SECONDS = 3
_SKEW_SECONDS = 5
_TOKEN_CHARACTERS = 16 * 1024

# PyJWT's own messages can quote the token.
_REASONS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is for another audience",
    jwt.InvalidIssuerError: "is from another issuer",
    jwt.InvalidSignatureError: "has a wrong signature",
    jwt.InvalidAlgorithmError: "is not signed with an accepted algorithm",
}


class Bearer:
    def __init__(self, jwks_url: str, issuer: str, audience: str) -> None:
        self._keys, self._issuer, self._audience = Keys(jwks_url), issuer, audience

    def __call__(self, headers: dict[str, str]) -> str:
        words = headers.get("authorization", "").split()
        if len(words) != 2 or words[0].lower() != "bearer":
            raise Problem("unauthorized", "Sign in, and send the token as `Authorization: Bearer TOKEN`.")
        try:
            user: str = self._claims(words[1])["sub"]
        except jwt.MissingRequiredClaimError as error:
            raise _refusal(f"has no {error.claim} claim") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise _refusal(_REASONS.get(type(error), "is malformed")) from None
        if not user:
            raise _refusal("has no sub claim")
        return user

    def _claims(self, token: str) -> dict[str, str]:
        if len(token) > _TOKEN_CHARACTERS:
            raise jwt.DecodeError
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError
        return jwt.decode(
            token,
            self._keys.find(header.get("kid")),
            ALGORITHMS,
            {"require": ["exp", "iss", "aud", "sub"], "verify_iat": False},
            audience=self._audience,
            issuer=self._issuer,
            leeway=_SKEW_SECONDS,
        )


class Keys:
    """The issuer's keys. PyJWKClient's own cache would drop them in an outage, and ask again on every request."""

    def __init__(self, url: str) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_FETCH_SECONDS)
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._paused_until = -math.inf
        self._failing = False
        self._lock = threading.Lock()

    def find(self, key_id: str | None) -> jwt.PyJWK:
        if key := self._known(key_id, FRESH_SECONDS):
            return key
        # A request whose key is stale but usable does not wait while another request fetches the keys.
        if self._lock.acquire(blocking=self._known(key_id, STALE_SECONDS) is None):
            try:
                if not self._known(key_id, FRESH_SECONDS) and time.monotonic() >= self._paused_until:
                    self._fetch(key_id)
            finally:
                self._lock.release()
        if key := self._known(key_id, STALE_SECONDS):
            return key
        if self._failing:
            raise Problem("unavailable", "The sign-in issuer's keys could not be fetched. Try again.")
        raise _refusal("is signed with a key that the issuer does not publish")

    def _known(self, key_id: str | None, seconds: float) -> jwt.PyJWK | None:
        return self._keys.get(key_id) if time.monotonic() - self._fetched < seconds else None

    def _fetch(self, wanted: str | None) -> None:
        try:
            signing = [key for key in self._client.get_jwk_set().keys if key.public_key_use in ("sig", None)]
        except Exception as error:
            logger.warning("The issuer's keys could not be fetched", error=f"{type(error).__name__}: {error}")
            self._failing = True
        else:
            # OIDC lets a token leave out the key's id when there is only one key.
            only: dict[str | None, jwt.PyJWK] = {None: signing[0]} if len(signing) == 1 else {}
            self._keys = {key.key_id: key for key in signing} | only
            self._fetched, self._failing = time.monotonic(), False
        if self._failing or wanted not in self._keys:
            self._paused_until = time.monotonic() + PAUSE_SECONDS


def _refusal(reason: str) -> Problem:
    return Problem("unauthorized", f"The token {reason}.")
