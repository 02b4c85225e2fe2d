"""Every route of the three HTTP functions, as a request that could succeed."""

from typing import NamedTuple
from unittest.mock import Mock

import httpx

from runfeed.http import history, routes, start, stream
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.settings import Settings
from runfeed.storage.reading.platform import Reader
from runfeed.storage.writing.platform import Platform
from tests.support.functions import invoke

PUBLIC = {"/", "/assets/{name}", "/config.json", "/health", "/openapi.json"}
S = "/v1/sessions/{session_id}"


class Route(NamedTuple):
    function: str
    method: str
    path: str

    def __str__(self):
        return f"{self.method} {self.path}"

    def request(self, session="s1", run="r1", blob="0" * 32):
        """The arguments of `httpx.Client.request`."""
        url = self.path.format(session_id=session, run_id=run, name=blob)
        bodies = {
            f"{S}/runs": {"id": "new", "text": "hi"},
            f"{S}/queue": {"baseVersion": 1, "items": [{"id": run, "removed": True}]},
            "/v1/ai-sdk": {
                "id": session,
                "trigger": "submit-message",
                "messages": [{"id": "sdk", "role": "user", "parts": [{"type": "text", "text": "hi"}]}],
            },
            "/v1/ag-ui": {
                "threadId": session,
                "runId": "ui",
                "messages": [{"id": "ui", "role": "user", "content": "hi"}],
            },
        }
        return {"method": self.method, "url": url, "json": bodies.get(self.path)}


class Functions:
    """The handlers as a deployment makes them, with no storage behind them."""

    def __init__(self, env):
        settings = Settings.from_environment(env)
        absent = Mock(**dict.fromkeys(("get_item.side_effect", "query.side_effect"), LookupError("no storage")))
        reader, authenticator = Reader(settings, absent, Mock()), Authenticator(settings)
        self.handlers = {
            "start": lambda_handler(start.create(Platform(settings, None, Mock(["meta"]), None), authenticator)),
            "history": lambda_handler(history.create(reader, authenticator)),
            "stream": lambda_handler(stream.create(reader, authenticator, buffered=True)),
        }

    def ask(self, route, headers=None, body=None):
        request = httpx.Request(route.method, route.request()["url"], headers=headers, content=body)
        return invoke(self.handlers[route.function], request)


ROUTES = [Route(route.function, route.method, route.path) for route in routes.ROUTES]
PRIVATE = [route for route in ROUTES if route.path not in PUBLIC]


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json", (response.status_code, response.text[:200])
    return response.status_code, response.json()["code"]
