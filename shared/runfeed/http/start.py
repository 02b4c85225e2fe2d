"""The start function: every request that changes something. It never streams and never runs an agent."""

from aws_lambda_powertools.event_handler import Response

from runfeed.core import views
from runfeed.core.requests import QueuePatch, Send
from runfeed.http import run_token, stock_start
from runfeed.http.auth import Gate
from runfeed.http.web import RUN, SESSION, Api, path_id, reply
from runfeed.logs import count
from runfeed.sessions import deletion, prompts
from runfeed.sessions.lookup import run_view
from runfeed.storage.writing.platform import Platform


def create(platform: Platform, gate: Gate) -> Api:
    api = Api(platform, gate)
    stock_start.register(api)

    @api.app.post(f"{SESSION}/runs")
    def send(session_id: str) -> Response[str]:
        user, scope = api.session(session_id)
        request = api.body(Send)
        run, claimed = prompts.send(platform, scope, user, request)
        count("start", RunsClaimed=int(claimed), SendsRepeated=int(not claimed))
        return reply(views.run(scope, run, request.text), 201) if claimed else reply(run_view(platform, scope, run))

    @api.app.post(f"{RUN}/cancel")
    def cancel(session_id: str, run_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        return reply(run_view(platform, scope, prompts.cancel(platform, scope, path_id(run_id))))

    @api.app.post(f"{RUN}/recover")
    def recover(session_id: str, run_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        return reply(run_view(platform, scope, prompts.recover(platform, scope, path_id(run_id))))

    @api.app.post(f"{RUN}/token")
    def token(session_id: str, run_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        return reply(run_token.issue(platform, scope, path_id(run_id)))

    @api.app.patch(f"{SESSION}/queue")
    def patch_queue(session_id: str) -> Response[str]:
        user, scope = api.session(session_id)
        return reply(prompts.patch(platform, scope, user, api.body(QueuePatch)))

    @api.app.delete(SESSION)
    def delete(session_id: str) -> Response[str]:
        _, scope = api.session(session_id)
        deletion.delete(platform, scope)
        return reply(None, 204)

    return api
