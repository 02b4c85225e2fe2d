"""The checks of `runfeed doctor`. No request is repeated, since a client that retries would hide what they look for."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, ClassVar
from uuid import uuid4

import httpx

from runfeed.client import TERMINAL
from runfeed.core.codec import Json, dumps, loads

_RUN_ID = "checkup"
_HELD_SECONDS = 0.3  # a buffered answer arrives and closes within this


class Failed(Exception):
    pass


class Checkup:
    # Each check in order, and the one that has to pass before it can be tried.
    NEEDS: ClassVar = {
        "health": None,
        "sign_in": "health",
        "send": "health",
        "streaming": "send",
        "turn": "send",
        "resume": "turn",
        "reply_204": "turn",
        "reply_304": "turn",
        "reply_303": "turn",
        "run_token": "turn",
    }

    def __init__(self, http: httpx.Client, credentials: dict[str, str], prompt: str, turn_seconds: float) -> None:
        self._http, self._credentials, self._prompt, self._turn_seconds = http, credentials, prompt, turn_seconds
        self._session_id = f"doctor-{uuid4().hex}"
        self._session = f"/v1/sessions/{self._session_id}"
        self._run = f"{self._session}/runs/{_RUN_ID}"
        self._passed: set[str | None] = {None}
        self._sent = False
        self._released = 0.0
        self._events: list[tuple[int, Json]] = []
        self._arrived: dict[str, float] = {}  # when the first event of each type came

    def check(self, name: str) -> str | None:
        """What was found, or None if the check cannot be tried."""
        if self.NEEDS.get(name) not in self._passed:
            return None
        try:
            found: str | None = getattr(self, name)()
        except httpx.TimeoutException:
            raise Failed(f"no answer in {self._http.timeout.read:g} s") from None
        except httpx.HTTPError as error:
            raise Failed(f"{type(error).__name__}: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise Failed("the answer is not in runfeed's form") from None
        self._passed.add(name)
        return found

    def health(self) -> str:
        first, again = (self._ask(200, "GET", "/health", signed=False) for _ in range(2))
        if again.json()["status"] != "ok":
            raise Failed("/health does not say ok")
        return f"{_took(first)} with connecting, then {_took(again)}"

    def sign_in(self) -> str:
        """One route of each function. None of the three changes anything, even if it is let in."""
        routes = (("GET", "/v1/sessions"), ("POST", f"{self._run}/recover"), ("GET", f"{self._run}/events"))
        wrong = dict.fromkeys(self._credentials or ["Authorization"], "Bearer wrong")
        for what, headers in ("no credentials", {}), ("wrong credentials", wrong):
            for method, path in routes:
                response = self._http.request(method, path, headers=headers)
                if response.is_success or _problem(response).get("code") == "not_found":
                    raise Failed(f"the deployment is open: {method} {path} let in a request with {what}")
                if response.status_code not in (401, 403) or _problem(response).get("code") == "sign_in_not_configured":
                    raise Failed(_said(response))
        if not self._credentials:
            raise Failed("strangers are refused, but the other checks need a token: set RUNFEED_TOKEN or give --token")
        return f"strangers are refused; yours is accepted in {_took(self._ask(200, 'GET', '/v1/sessions'))}"

    def send(self) -> str:
        """The prompt is held, so that its stream has to stay open however quick the agent is."""
        self._sent = True
        try:
            return f"a prompt is stored in {_took(self._patch(0, text=self._prompt, held=True))}"
        except Refused as refusal:
            self._sent = refusal.status >= 500
            raise

    def streaming(self) -> str:
        began, first = time.monotonic(), None
        try:
            with closing(self._ask(200, "GET", f"{self._run}/events", stream=True)) as response:
                lines = response.iter_lines()
                next(lines, None)
                first = time.monotonic()
                self._release()
                waited = time.monotonic()
                self._take(lines)
        except httpx.ReadTimeout:
            if first is None:
                raise Failed("nothing came from an open stream: responses are buffered") from None
            if not self._released:
                raise
            # Otherwise the stream is open and the agent is silent, which the next check waits out.
        if not self._events and time.monotonic() - waited < _HELD_SECONDS:
            raise Failed("the stream had closed by the time it arrived: responses are buffered")
        return f"first byte in {_ms(first - began)}, while the stream was open"

    def turn(self) -> str:
        if not self._released:
            self._release()
        while not (self._events and self._events[-1][1]["type"] in TERMINAL):
            if self._late():
                raise Failed(f"the run did not {'end' if self._events else 'start'} in {self._turn_seconds:g} s")
            after = {"Last-Event-ID": str(len(self._events))}
            options: Json = {"headers": after, "stream": True, "timeout": self._turn_seconds}
            with closing(self._ask(200, "GET", f"{self._run}/events", **options)) as response:
                self._take(response.iter_lines())
            time.sleep(0.1)
        last = self._events[-1][1]
        if last["type"] == "RUN_ERROR":
            raise Failed(f"the run failed: {last['code']}: {last['message']}")
        if [number for number, _ in self._events] != list(range(1, len(self._events) + 1)):
            raise Failed("events were skipped or repeated")
        marks = {"RUN_STARTED": "started", "TEXT_MESSAGE_CONTENT": "first text", "RUN_FINISHED": "finished"}
        return ", ".join(
            f"{marks[kind]} at {_ms(at - self._released)}" for kind, at in self._arrived.items() if kind in marks
        )

    def resume(self) -> str:
        after = len(self._events) // 2
        response = self._ask(200, "GET", f"{self._run}/events", headers={"Last-Event-ID": str(after)})
        if list(_events(response.iter_lines())) != self._events[after:]:
            raise Failed(f"the stream did not go on from event {after}: is Last-Event-ID passed on?")
        return f"exact from event {after} of {len(self._events)}, in {_took(response)}"

    def reply_204(self) -> str:
        return _took(self._ask(204, "GET", f"{self._run}/events?after={len(self._events)}"))

    def reply_304(self) -> str:
        whole = self._ask(200, "GET", self._session)
        if "etag" not in whole.headers:
            raise Failed("the session came with no ETag")
        unchanged = self._ask(304, "GET", self._session, headers={"If-None-Match": whole.headers["etag"]})
        return f"{_took(unchanged)}; the whole session in {_took(whole)}"

    def reply_303(self) -> str:
        """The same run, sent again as a stock client sends it."""
        message = {"id": _RUN_ID, "role": "user", "content": self._prompt}
        body = {"threadId": self._session_id, "runId": _RUN_ID, "messages": [message]}
        response = self._ask(303, "POST", "/v1/ag-ui", body)
        target = str(response.url.join(response.headers["location"]))
        if not target.startswith(str(self._http.base_url)):
            raise Failed(f"the redirect leaves the API, for {target}")
        if "RUN_FINISHED" not in self._ask(200, "GET", target).text:
            raise Failed("the stream that the redirect names is incomplete")
        return _took(response)

    def run_token(self) -> str:
        url = self._ask(200, "POST", f"{self._run}/token").json()["url"]
        if not url.startswith(self._run):
            raise Failed("the token's URL is not that of its run")
        response = self._ask(200, "GET", url, signed=False)
        if list(_events(response.iter_lines())) != self._events:
            raise Failed("the token gave other events")
        return f"a plain EventSource is let in, in {_took(response)}"

    def clean_up(self) -> str | None:
        if not self._sent:
            return None
        response = self._ask(204, "DELETE", self._session)
        self._ask(410, "GET", self._session)
        return f"{self._session_id} is deleted, in {_took(response)}"

    def _release(self) -> None:
        asked = time.monotonic()
        self._patch(1, held=False)
        self._released = asked

    def _patch(self, version: int, **fields: object) -> httpx.Response:
        body = {"baseVersion": version, "items": [{"id": _RUN_ID, **fields}]}
        return self._ask(200, "PATCH", f"{self._session}/queue", body)

    def _take(self, lines: Iterator[str]) -> None:
        def timed() -> Iterator[str]:
            for line in lines:
                yield line
                if self._late():
                    return

        for number, event in _events(timed()):
            self._arrived.setdefault(event["type"], time.monotonic())
            self._events.append((number, event))

    def _late(self) -> bool:
        return time.monotonic() - self._released > self._turn_seconds

    def _ask(
        self,
        status: int,
        method: str,
        path: str,
        body: Json | None = None,
        signed: bool = True,
        stream: bool = False,
        **options: Any,
    ) -> httpx.Response:
        request = self._http.build_request(method, path, content=None if body is None else dumps(body), **options)
        request.headers.update(self._credentials if signed else {})
        request.headers.update({} if body is None else {"Content-Type": "application/json"})
        response = self._http.send(request, stream=stream)
        if response.status_code != status:
            response.read()
            raise Refused(response, status)
        return response


class Refused(Failed):
    def __init__(self, response: httpx.Response, expected: int) -> None:
        super().__init__(f"expected {expected}, but {_said(response)}")
        self.status = response.status_code


def _events(lines: Iterator[str]) -> Iterator[tuple[int, Json]]:
    number = 0
    for line in lines:
        if line.startswith("id: "):
            number = int(line[4:])
        elif line.startswith("data: "):
            yield number, loads(line[6:])


def _problem(response: httpx.Response) -> Json:
    return dict(response.json()) if "problem+json" in response.headers.get("content-type", "") else {}


def _said(response: httpx.Response) -> str:
    detail = _problem(response).get("detail") or response.text[:200]
    return f"{response.request.method} {response.url.path} gave {response.status_code}: {detail}"


def _took(response: httpx.Response) -> str:
    return _ms(response.elapsed.total_seconds())


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms"
