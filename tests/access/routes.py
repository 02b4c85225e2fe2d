"""Every route of the three HTTP functions, found in their own tables, as a request that could succeed."""

import asyncio
import re
from typing import NamedTuple
from unittest.mock import Mock

import httpx

from runfeed.http import history, start, stream
from runfeed.http.auth import Gate
from runfeed.local.invocation import Invocation
from runfeed.settings import Settings
from runfeed.storage.writing.platform import Platform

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
        platform, gate = Platform(settings, None, Mock(["meta"]), None), Gate(settings)
        self.apis = {"start": start.create(platform, gate), "history": history.create(platform, gate)}
        self.stream = stream.create(platform, gate)

    def routes(self):
        found = [Route("stream", "GET", route.path) for route in self.stream.routes]
        for name, api in self.apis.items():
            table = [*api.app._static_routes, *api.app._dynamic_routes]
            found += [Route(name, route.method, route.openapi_path) for route in table]
        return [route._replace(path=re.sub(r":\w+}", "}", route.path)) for route in found]

    def ask(self, route, headers=None, body=None):
        url = route.request()["url"]
        if route.function == "stream":
            client = httpx.AsyncClient(transport=httpx.ASGITransport(self.stream), base_url="http://stream")
            return asyncio.run(client.get(url, headers=headers))
        event = {"httpMethod": route.method, "path": url, "headers": headers, "body": body, "requestContext": {}}
        result = self.apis[route.function](event, Invocation(route.function, 0))
        listed = [(name, value) for name, values in result["multiValueHeaders"].items() for value in values]
        return httpx.Response(result["statusCode"], headers=listed, text=result["body"] or "")


ROUTES = Functions({}).routes()
PRIVATE = [route for route in ROUTES if route.path not in PUBLIC]


def refusal(response):
    assert response.headers["content-type"] == "application/problem+json", (response.status_code, response.text[:200])
    return response.status_code, response.json()["code"]
