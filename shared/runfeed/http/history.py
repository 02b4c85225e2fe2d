"""The history function: every GET with a bounded reply. It only reads."""

from starlette.responses import Response

from runfeed.http.app import App
from runfeed.http.assets import ChatPage
from runfeed.http.auth import Authenticator
from runfeed.http.calls import Call, Handler, empty_reply, json_reply
from runfeed.http.protocols import history as protocols
from runfeed.sessions import history, lookup
from runfeed.storage.reading.platform import Reader

_SESSIONS_BY_DEFAULT = 50
_SESSIONS_AT_MOST = 200


def create(reader: Reader, authenticator: Authenticator) -> App[Reader]:
    page = ChatPage(reader.settings)
    handlers: dict[str, Handler[Reader]] = {
        "page": page.index,
        "asset": page.asset,
        "pageConfig": page.config,
        "health": health,
        "openapi": openapi,
        "listSessions": list_sessions,
        "getSession": get_session,
        "getMessages": get_messages,
        "getRun": get_run,
        "aiSdkMessages": protocols.get_ui_messages,
    }
    return App("history", handlers, reader, authenticator)


def health(_: Call[Reader]) -> Response:
    return json_reply({"status": "ok"})


def openapi(_: Call[Reader]) -> Response:
    from runfeed.http.openapi import document  # imported here to keep it out of a cold start

    return json_reply(document())


def list_sessions(call: Call[Reader]) -> Response:
    limit = min(call.limit() or _SESSIONS_BY_DEFAULT, _SESSIONS_AT_MOST)
    return json_reply(lookup.listing(call.platform, call.user, limit, call.query("cursor")))


def get_session(call: Call[Reader]) -> Response:
    reader, scope = call.platform, call.scope
    head = lookup.existing_head(reader, scope)
    known = call.request.headers.get("if-none-match", "").split(",")
    if str(head.version) in (tag.strip().removeprefix("W/").strip('"') for tag in known):
        return empty_reply(304, ETag=f'"{head.version}"')
    current = lookup.read(reader, scope, head)
    view = {"id": scope.session_id, **lookup.status(reader, scope, current)}
    return json_reply(view | history.newest(reader, scope, *current), ETag=f'"{current.head.version}"')


def get_messages(call: Call[Reader]) -> Response:
    return json_reply(history.older(call.platform, call.scope, call.query("before"), call.limit()))


def get_run(call: Call[Reader]) -> Response:
    run = lookup.existing_run(call.platform, call.scope, call.run_id)
    return json_reply(lookup.run_view(call.platform, call.scope, run))
