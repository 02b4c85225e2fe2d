"""The ASGI app that each HTTP function is. It does routing, sign-in, body limits, problem documents and CORS."""

from collections.abc import Mapping
from typing import Generic
from urllib.parse import quote

from starlette import types as asgi
from starlette.requests import Request
from starlette.responses import Response

from runfeed.core.records import Scope
from runfeed.errors import Problem
from runfeed.http import bodies, cors, problems, routes, run_token
from runfeed.http.auth import Authenticator
from runfeed.http.calls import Call, Handler, P
from runfeed.http.threads import in_thread


class App(Generic[P]):
    """Serves one function's share of the route table, with a handler for each route's name.

    Handlers block on storage. A function that streams shares an event loop between its requests, so its handlers run
    on other threads. The others have a thread to each request already, as on Lambda, and call their handlers directly.
    """

    def __init__(
        self, function: routes.Function, handlers: Mapping[str, Handler[P]], platform: P, authenticator: Authenticator
    ) -> None:
        served = [route for route in routes.ROUTES if route.function == function]
        if unmatched := {route.name for route in served} ^ set(handlers):
            raise ValueError(f"the route table and the handlers of {function} disagree on {sorted(unmatched)}")
        self.platform = platform
        self.streams = any(route.streams for route in served)
        self._handlers, self._authenticator = handlers, authenticator

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        try:
            response = await self._respond(request)
        except Exception as error:
            response = problems.response(error)
        cors.add_headers(response, request.headers, self.platform.settings.cors_origins)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        if request.method == "OPTIONS":
            return cors.preflight(request.headers, self.platform.settings.cors_origins)
        found = routes.find(request.method, raw_path(request))
        if found is None or found[0].name not in self._handlers:
            raise Problem("not_found", "There is no such route.")
        route, path_values = found
        handler = self._handlers[route.name]
        if self.streams:  # such a function serves only GETs, so there is no body to read
            return await in_thread(lambda: handler(self._sign_in(route, request, path_values)))
        call = self._sign_in(route, request, path_values)
        if route.body:
            settings = self.platform.settings
            data = await bodies.read(request, settings)
            call.checked_body = bodies.validated(route.body, bodies.parse(data, settings))
        return handler(call)

    def _sign_in(self, route: routes.Route, request: Request, path_values: dict[str, str]) -> Call[P]:
        call = Call(self.platform, request, path_values)
        if route.access == "public":
            return call
        if route.access == "user_or_run_token" and (token := call.query("token")):
            self._authenticator.require_configured()
            call.session_scope = run_token.admit(self.platform, token, path_values["session_id"], path_values["run_id"])
            return call
        call.signed_in_user = self._authenticator.user(request.headers)
        if "session_id" in path_values:
            call.session_scope = Scope.of(call.user, path_values["session_id"])
        return call


def raw_path(request: Request) -> str:
    """The path with its escapes, as the client sent it. ASGI lets a server leave that out."""
    sent: bytes | None = request.scope.get("raw_path")
    return sent.decode("latin-1") if sent else quote(request.scope["path"])
