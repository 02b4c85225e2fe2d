"""The chat page, its files and its sign-in settings. All are public: they hold nothing of any user's."""

import base64
import hashlib
import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from starlette.responses import Response

from runfeed.errors import Problem, SetupError
from runfeed.http.calls import Call
from runfeed.settings import Settings, variable
from runfeed.storage.reading.platform import Reader

FOLDER = Path(__file__).parent.parent / "web"
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".ts": "text/plain",
    ".txt": "text/plain",
}
SIGN_IN = {"clientId": "oidc_client_id", "authorizeUrl": "oidc_authorize_url", "tokenUrl": "oidc_token_url"}


class ChatPage:
    def __init__(self, settings: Settings) -> None:
        demo = settings.agent is None and settings.model == "demo"
        self._config = json.dumps({"signIn": _sign_in(settings), "demo": demo})

    def index(self, call: Call[Reader]) -> Response:
        return _file_reply(call, _files()["index.html"], "text/html")

    def asset(self, call: Call[Reader]) -> Response:
        name = call.path_values["name"]
        if name not in _files() or name == "index.html":
            raise Problem("not_found", "There is no such file.")
        return _file_reply(call, _files()[name], MEDIA_TYPES[Path(name).suffix])

    def config(self, call: Call[Reader]) -> Response:
        return _file_reply(call, self._config, "application/json")


def _file_reply(call: Call[Reader], body: str, media_type: str) -> Response:
    etag = f'"{hashlib.sha256(body.encode()).hexdigest()[:32]}"'
    headers = {
        "Cache-Control": "no-cache",
        "Content-Security-Policy": _policy(call.platform.settings.oidc_token_url),
        "Content-Type": f"{media_type}; charset=utf-8",
        "ETag": etag,
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
    unchanged = etag in call.request.headers.get("if-none-match", "")
    return Response(None, 304, headers) if unchanged else Response(body, 200, headers)


@cache
def _files() -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in FOLDER.iterdir() if path.suffix in MEDIA_TYPES}


def _sign_in(settings: Settings) -> dict[str, str] | None:
    values = {key: getattr(settings, field) for key, field in SIGN_IN.items()}
    missing = [variable(SIGN_IN[key]) for key, value in values.items() if not value]
    if len(missing) == len(SIGN_IN):
        return None
    if missing:
        raise SetupError(f"The chat page's sign-in also needs {' and '.join(missing)}.")
    return values


@cache
def _policy(token_url: str | None) -> str:
    inline = re.findall(r"<script>(.*?)</script>", _files()["index.html"], re.DOTALL)
    hashes = [f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'" for code in inline]
    issuer = ["{0.scheme}://{0.netloc}".format(urlsplit(token_url))] if token_url else []
    directives = {
        "default-src": ["'none'"],
        "script-src": ["'self'", *hashes],
        "style-src": ["'self'"],
        "img-src": ["'self'"],
        "connect-src": ["'self'", *issuer],
        "base-uri": ["'none'"],
        "form-action": ["'none'"],
        "frame-ancestors": ["'none'"],
        "require-trusted-types-for": ["'script'"],
    }
    return "; ".join(f"{name} {' '.join(sources)}" for name, sources in directives.items())
