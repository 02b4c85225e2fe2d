"""A short-lived token for one run's events, since a plain EventSource cannot send a header.

It is `OWNER.EXPIRES.SIGNATURE`. The key is random and kept on the run's record, so there is no secret to deploy, and
deleting the session revokes the run's tokens.
"""

import hmac
import re

from runfeed.core.codec import Json
from runfeed.core.records import Scope, check_id
from runfeed.errors import Problem
from runfeed.storage.reading.platform import Reader

_FORM = re.compile(r"([0-9a-f]{32})\.([0-9]{1,15})\.[0-9a-f]{64}")


def issue(reader: Reader, key: str, scope: Scope, run_id: str) -> Json:
    expires = reader.clock.now() + reader.settings.run_token_seconds * 1000
    token = _signed(key, scope, run_id, expires)
    url = f"/v1/sessions/{scope.session_id}/runs/{run_id}/events?token={token}"
    return {"token": token, "url": url, "expiresAt": expires}


def admit(reader: Reader, token: str, session_id: str, run_id: str) -> Scope:
    """A wrong token is refused in the same words whether or not the run exists."""
    if parts := _FORM.fullmatch(token):
        scope, expires = Scope(parts[1], check_id(session_id)), int(parts[2])
        if expires <= reader.clock.now():
            raise Problem("unauthorized", "The run's token has expired. Ask for another.")
        run = reader.sessions.run(scope, check_id(run_id))
        if run and run.token_key and hmac.compare_digest(token, _signed(run.token_key, scope, run_id, expires)):
            return scope
    raise Problem("unauthorized", "This is not a token for this run.")


def _signed(key: str, scope: Scope, run_id: str, expires: int) -> str:
    signature = hmac.new(key.encode(), f"{scope.key}/{run_id}/{expires}".encode(), "sha256").hexdigest()
    return f"{scope.owner}.{expires}.{signature}"
