"""The POSTs of useChat and HttpAgent. Each claims a run and sends the client on to its stream."""

from starlette.responses import Response

from runfeed.core.codec import Json
from runfeed.core.lifecycle import ACTIVE
from runfeed.core.records import Run, Scope, check_id
from runfeed.core.requests import Send
from runfeed.errors import Problem
from runfeed.http import bodies
from runfeed.http.calls import Call, json_reply
from runfeed.http.protocols import requests
from runfeed.http.protocols.requests import CLIENT_ID, REQUEST_ID, AgentRequest, ChatRequest
from runfeed.logs import count
from runfeed.sessions import lookup, prompts, turns
from runfeed.storage.writing.platform import Platform


def send_from_ai_sdk(call: Call[Platform]) -> Response:
    request = call.body(ChatRequest)
    sender = _Sender(call.platform, Scope.of(call.user, request.id), call.user)
    if request.subject.role == "user":
        return _see_other(call, f"ai-sdk/{request.id}/stream?run={sender.prompt(request)}")
    return _see_other(call, f"ai-sdk/{request.id}/stream?run={sender.decide_approvals(request)}&continued=1")


def send_from_ag_ui(call: Call[Platform]) -> Response:
    platform, request = call.platform, call.body(AgentRequest)
    scope = Scope.of(call.user, request.thread_id)
    if body := request.send():
        claimed = _Sender(platform, scope, call.user).send(body)
    elif platform.sessions.run(scope, request.run_id):
        prompts.recover(platform, scope, request.run_id)
        claimed = False
    else:
        raise Problem("invalid_request", "A new run needs a user's message as the last message, or resume.")
    client_may_have_output = not (claimed or request.prompt)
    query = "?snapshot=1" if client_may_have_output else ""
    return _see_other(call, f"ag-ui/{request.thread_id}/runs/{request.run_id}{query}")


def _see_other(call: Call[Platform], stream: str) -> Response:
    """The location is relative, so it holds under any stage or prefix. An empty body can make a gateway hang."""
    location = f"../{stream}" if call.request.scope["path"].endswith("/") else stream
    return json_reply({"location": location}, 303, Location=location)


class _Sender:
    def __init__(self, platform: Platform, scope: Scope, user: str) -> None:
        self._platform, self._scope, self._user = platform, scope, user

    def send(self, body: Json) -> bool:
        _, claimed = prompts.send(self._platform, self._scope, self._user, bodies.validated(Send, body))
        count("start", RunsClaimed=int(claimed), SendsRepeated=int(not claimed))
        return claimed

    def prompt(self, request: ChatRequest) -> str:
        message, metadata = request.subject, request.metadata
        text = requests.text_of(message.parts)
        revisions = self._revisions(check_id(message.id)) if request.regenerates or request.message_id else []
        if request.request_id:
            metadata[REQUEST_ID] = request.request_id
        if not revisions:
            self.send({"id": message.id, "text": text, "metadata": metadata})
            return message.id

        platform, scope, last = self._platform, self._scope, revisions[-1]
        stored = lookup.whole_text(platform, scope, last.prompt)
        live, newest = self._standing(last)
        if known := requests.repeated(request, revisions, text == stored, live, newest):
            return prompts.recover(platform, scope, known.id).id
        if request.regenerates and text == last.prompt.text:
            text = stored  # the history gave the client only the start of a long prompt
        run_id = requests.revision_id(message.id, len(revisions))
        body = {"id": run_id, "text": text, "metadata": metadata | {CLIENT_ID: message.id}}
        if last.state == "queued":
            bodies.validated(Send, body).check(platform.settings)
            revisions[-1] = prompts.cancel(platform, scope, last.id)
        replaced = next((run.id for run in reversed(revisions) if run.started), None)
        self.send(body | {"replaces": replaced, "ifBusy": "preempt"} if replaced else body)
        return run_id

    def decide_approvals(self, request: ChatRequest) -> str:
        asked_by, run_id, resume = requests.decisions(request.subject)
        not_pending = Problem("no_approval", "That approval is not pending. It may have been answered already.")
        latest = lookup.existing_head(self._platform, self._scope).latest
        if latest != asked_by and not self._platform.sessions.run(self._scope, run_id):
            raise not_pending
        try:
            self.send({"id": run_id, "resume": resume, "metadata": request.metadata})
        except Problem as problem:
            raise not_pending if problem.code == "id_conflict" else problem from None
        return run_id

    def _revisions(self, message_id: str) -> list[Run]:
        runs: list[Run] = []
        while run := self._platform.sessions.run(self._scope, requests.revision_id(message_id, len(runs))):
            runs.append(run)
        return runs

    def _standing(self, run: Run) -> tuple[bool, bool]:
        """Whether the run is on its way to an answer, and whether its turn is the session's newest."""
        platform, scope = self._platform, self._scope
        if run.state == "queued":
            return not turns.is_stalled(platform, scope, run.id), False
        latest = platform.sessions.head(scope).latest
        turn = turns.runs_up_to(platform, scope, lookup.existing_run(platform, scope, latest)) if latest else []
        return run.state in ACTIVE and not run.stop, bool(turn) and turn[0].id == run.id
