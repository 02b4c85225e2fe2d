"""The history function: every GET with a bounded answer. It only reads."""

from aws_lambda_powertools.event_handler import Response

from runfeed.http import assets, stock_history
from runfeed.http.auth import Gate
from runfeed.http.web import RUN, SESSION, Api, path_id, reply
from runfeed.sessions import history, lookup
from runfeed.storage.reading.platform import Reader

_LISTED = (50, 200)  # sessions in a page: by default, and at most


def create(platform: Reader, gate: Gate) -> Api:
    api = Api(platform, gate)
    assets.register(api.app, platform.settings)
    stock_history.register(api)

    @api.app.get("/openapi.json")
    def openapi() -> Response[str]:
        from runfeed.http.openapi import document  # only this request pays for the schemas

        return reply(document())

    @api.app.get("/health")
    def health() -> Response[str]:
        return reply({"status": "ok"})

    @api.app.get("/v1/sessions")
    def list_sessions() -> Response[str]:
        user = api.user()
        return reply(lookup.listing(platform, user, min(api.limit() or _LISTED[0], _LISTED[1]), api.query("cursor")))

    @api.app.get(SESSION)
    def get_session(session_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        head = lookup.existing_head(platform, scope)
        known = api.app.current_event.headers.get("if-none-match", "").split(",")
        if str(head.version) in (tag.strip().removeprefix("W/").strip('"') for tag in known):
            return reply(None, 304, ETag=f'"{head.version}"')
        current = lookup.read(platform, scope, head)
        view = {"id": scope.session_id, **lookup.status(platform, scope, current)}
        return reply(view | history.newest(platform, scope, *current), ETag=f'"{current.head.version}"')

    @api.app.get(f"{SESSION}/messages")
    def get_messages(session_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        return reply(history.older(platform, scope, api.query("before"), api.limit()))

    @api.app.get(RUN)
    def get_run(session_id: str, run_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        return reply(lookup.run_view(platform, scope, lookup.existing_run(platform, scope, path_id(run_id))))

    return api
