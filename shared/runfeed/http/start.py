"""The start function: every request that changes something. It never streams and never runs an agent."""

import secrets

from starlette.responses import Response

from runfeed.core import views
from runfeed.core.requests import QueuePatch, Send
from runfeed.http import run_token
from runfeed.http.app import App
from runfeed.http.auth import Authenticator
from runfeed.http.calls import Call, Handler, empty_reply, json_reply
from runfeed.http.protocols import start as protocols
from runfeed.logs import count
from runfeed.sessions import deletion, prompts
from runfeed.sessions.lookup import existing_run, run_view
from runfeed.storage.writing.platform import Platform


def create(platform: Platform, authenticator: Authenticator) -> App[Platform]:
    handlers: dict[str, Handler[Platform]] = {
        "send": send,
        "cancel": cancel,
        "recover": recover,
        "runToken": issue_run_token,
        "patchQueue": patch_queue,
        "deleteSession": delete_session,
        "aiSdk": protocols.send_from_ai_sdk,
        "agUi": protocols.send_from_ag_ui,
    }
    return App("start", handlers, platform, authenticator)


def send(call: Call[Platform]) -> Response:
    request = call.body(Send)
    run, claimed = prompts.send(call.platform, call.scope, call.user, request)
    count("start", RunsClaimed=int(claimed), SendsRepeated=int(not claimed))
    if claimed:
        return json_reply(views.run(call.scope, run, request.text), 201)
    return json_reply(run_view(call.platform, call.scope, run))


def cancel(call: Call[Platform]) -> Response:
    run = prompts.cancel(call.platform, call.scope, call.run_id)
    return json_reply(run_view(call.platform, call.scope, run))


def recover(call: Call[Platform]) -> Response:
    run = prompts.recover(call.platform, call.scope, call.run_id)
    return json_reply(run_view(call.platform, call.scope, run))


def issue_run_token(call: Call[Platform]) -> Response:
    """The first request gives the run its key. Of two that race, one write is refused and both read the other's."""
    platform, scope, run_id = call.platform, call.scope, call.run_id
    while (key := existing_run(platform, scope, run_id).token_key) is None:
        platform.sessions.update_run(scope, run_id, {"id": run_id, "token_key": None}, token_key=secrets.token_hex(32))
    return json_reply(run_token.issue(platform, key, scope, run_id))


def patch_queue(call: Call[Platform]) -> Response:
    return json_reply(prompts.patch(call.platform, call.scope, call.user, call.body(QueuePatch)))


def delete_session(call: Call[Platform]) -> Response:
    deletion.delete(call.platform, call.scope)
    return empty_reply()
