"""A client for the HTTP API. Every request in it is safe to repeat, so it repeats them, and its streams resume."""

import random
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, Literal, NamedTuple, Self, cast
from uuid import uuid4

import httpx

from runfeed import shapes
from runfeed.core.codec import Json, dumps, loads
from runfeed.core.records import check_id
from runfeed.core.reducer import Reducer
from runfeed.errors import ApiError, Problem, RunFailed

DEFAULT_URL = "http://127.0.0.1:8000"
TERMINAL = ("RUN_FINISHED", "RUN_ERROR")

_PASSING = (429, 500, 502, 503, 504)
_WAITS = (0.1, 4)  # seconds before the first repeat, and at most


class Event(NamedTuple):
    """An AG-UI event and its number. A session's status is an event of type SESSION, with no run and the number 0."""

    run_id: str
    seq: int
    data: Json


class Client:
    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | Callable[[], str] | None = None,
        *,
        retry_seconds: float = 60,
        timeout: float = 40,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """A `token` that is a function is called for every request. Failures are borne for `retry_seconds` on end."""
        base = httpx.URL(url.strip())
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError(f"give a whole URL, such as {DEFAULT_URL}")
        self._http = httpx.Client(base_url=base, timeout=timeout, transport=transport)
        self._token, self._retry_seconds = token, retry_seconds
        self._reconnect_seconds = 0.25  # until a stream's `retry:` says otherwise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def health(self) -> None:
        """Returns if the API is up."""
        self._request("GET", "/health")

    def ask(self, session: str, text: str, *, id: str | None = None) -> str:
        """Sends a prompt and waits for the text of its answer."""
        return self.text(session, self.send(session, text, id=id)["id"])

    def send(
        self,
        session: str,
        text: str,
        *,
        id: str | None = None,
        if_busy: Literal["queue", "reject", "preempt", "steer"] = "queue",
        metadata: Json | None = None,
        replaces: str | None = None,
    ) -> shapes.Run:
        return self._start(session, id, text=text, ifBusy=if_busy, metadata=metadata, replaces=replaces)

    def answer(
        self,
        session: str,
        decisions: Mapping[str, bool],
        *,
        reasons: Mapping[str, str] | None = None,
        id: str | None = None,
    ) -> shapes.Run:
        """Answers all pending approvals, by their ids, in a new run. The model is told the `reasons` for denials."""
        said = {key: {"reason": reason} for key, reason in (reasons or {}).items()}
        resume = [
            {"interruptId": key, "status": "resolved", "payload": {"approved": yes, **said.get(key, {})}}
            for key, yes in decisions.items()
        ]
        return self._start(session, id, resume=resume)

    def run(self, session: str, run: str) -> shapes.Run:
        return cast(shapes.Run, self._json("GET", _path(session, run)))

    def cancel(self, session: str, run: str) -> shapes.Run:
        return cast(shapes.Run, self._json("POST", f"{_path(session, run)}/cancel"))

    def events(self, session: str, run: str, after: int = 0) -> Generator[Event, None, None]:
        """Each event after that number, once, up to the terminal one."""
        while True:
            with closing(self._frames(session, f"{_path(session, run)}/events", str(after))) as frames:
                for name, data in frames:
                    if data is None:
                        return
                    after = int(name)
                    yield Event(run, after, data)
                    if data["type"] in TERMINAL:
                        return
            time.sleep(self._reconnect_seconds)

    def text(self, session: str, run: str) -> str:
        """Waits for the run's end, and gives its text without superseded output. A failed run raises RunFailed."""
        reducer = Reducer()
        for _, _, event in self.events(session, run):
            reducer.apply(event)
        text = reducer.answer()
        if event["type"] == "RUN_ERROR":
            raise RunFailed(event["code"], event["message"], text)
        return text

    def follow(self, session: str, after: str = "") -> Generator[Event, None, None]:
        """A session's status and events from run to run, until it is idle. `after` is `RUN/N`."""
        version, busy = -1, True
        while busy:
            with closing(self._frames(session, f"{_path(session)}/events", after)) as frames:
                for name, data in frames:
                    if data and name:
                        after, (run, _, seq) = name, name.partition("/")
                        yield Event(run, int(seq), data)
                    elif data and data["version"] > version:
                        version = data["version"]
                        yield Event("", 0, data)
            # A close says nothing: the status may be ahead of the events, or a run may have begun since.
            now = self.session(session)
            busy = bool(now["activeRun"]) or now["version"] > version or self._behind(now, after)
            time.sleep(self._reconnect_seconds * busy)

    def session(self, session: str) -> shapes.Session:
        return cast(shapes.Session, self._json("GET", _path(session)))

    def messages(self, session: str, before: str | None = None, limit: int | None = None) -> shapes.Messages:
        return cast(shapes.Messages, self._json("GET", f"{_path(session)}/messages", before=before, limit=limit))

    def whole(self, clipped: shapes.Clipped, as_json: bool = False) -> str:
        """The full text of a message or queue item that is `truncated`, or as JSON all of its fields that were cut."""
        return self._request("GET", httpx.URL(clipped["url"]).path, params={"format": "json"} if as_json else {}).text

    def export(self, session: str) -> list[shapes.Message]:
        """Every message, whole and oldest first."""
        return [loads(line) for line in self._request("GET", f"{_path(session)}/export").content.splitlines()]

    def patch_queue(self, session: str, base_version: int, items: Iterable[shapes.QueueChange]) -> shapes.PatchedQueue:
        body = {"baseVersion": base_version, "items": list(items)}
        return cast(shapes.PatchedQueue, self._json("PATCH", f"{_path(session)}/queue", body))

    def sessions(self) -> Iterator[shapes.SessionSummary]:
        """Newest first, fetched a page at a time."""
        cursor = None
        while True:
            page = self._json("GET", "/v1/sessions", cursor=cursor)
            yield from page["sessions"]
            if not (cursor := page["nextCursor"]):
                return

    def delete(self, session: str) -> None:
        self._request("DELETE", _path(session))

    def _behind(self, session: shapes.Session, after: str) -> bool:
        if not after:
            return False
        run, _, seq = after.partition("/")
        turns = [message["id"] for message in session["messages"] if opens_run(message)]
        return run in turns[:-1] or self.run(session["id"], run).get("lastSeq") != int(seq)

    def _start(self, session: str, id: str | None, **fields: Any) -> shapes.Run:
        body = {"id": uuid4().hex if id is None else id, **fields}
        return cast(shapes.Run, self._json("POST", f"{_path(session)}/runs", body))

    def _frames(self, session: str, path: str, after: str) -> Generator[tuple[str, Json | None], None, None]:
        """The ids and events of one connection, however it ends. The event None says that the run has no more."""
        headers = {"Last-Event-ID": after} if after else {}
        with closing(self._request("GET", path, headers=headers, stream=True)) as response:
            if response.status_code == 204:
                yield "", None
            elif not response.headers.get("Content-Type", "").startswith("text/event-stream"):
                raise _refusal(response)
            fields: dict[str, str] = {}
            with suppress(httpx.TransportError):
                for line in response.iter_lines():
                    if line.startswith(": overdue "):
                        self._request("POST", f"{_path(session, line.split()[2])}/recover")
                    elif line:
                        name, _, fields[name] = line.partition(": ")
                    elif "retry" in fields:
                        self._reconnect_seconds = int(fields.pop("retry")) / 1000
                    elif "data" in fields:
                        yield fields.pop("id", ""), loads(fields.pop("data"))

    def _json(self, method: str, path: str, body: Json | None = None, **query: str | int | None) -> Any:
        params = {name: value for name, value in query.items() if value is not None}
        sent: Json = {} if body is None else {"content": dumps(body), "headers": {"Content-Type": "application/json"}}
        return loads(self._request(method, path, params=params, **sent).content)

    def _request(self, method: str, path: str, stream: bool = False, **parts: Any) -> httpx.Response:
        end, wait = time.monotonic() + self._retry_seconds, _WAITS[0]
        while True:
            request = self._http.build_request(method, path, **parts)
            if token := self._token() if callable(self._token) else self._token:
                request.headers["Authorization"] = _bearer(token)
            pause = wait * random.uniform(0.5, 1)
            error: Exception
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    return response
                error = _refusal(response)
                if response.status_code not in _PASSING:
                    raise error
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            except httpx.TransportError as failure:
                error = failure
            if time.monotonic() + pause > end:
                raise error
            time.sleep(pause)
            wait = min(wait * 2, _WAITS[1])


def opens_run(message: shapes.Message) -> bool:
    return "run" in message


def _path(session: str, run: str | None = None) -> str:
    try:
        return f"/v1/sessions/{check_id(session)}" + ("" if run is None else f"/runs/{check_id(run)}")
    except Problem as problem:
        raise ApiError(problem.status, problem.code, problem.detail) from None


def _bearer(token: str) -> str:
    """httpx would quote a bad header, token and all, in its error."""
    token = token.strip().removeprefix("Bearer ")
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token has a character that cannot be in a header")
    return f"Bearer {token}"


def _refusal(response: httpx.Response) -> ApiError:
    body = response.read()
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        problem = loads(body)
        return ApiError(response.status_code, problem["code"], problem["detail"])
    return ApiError(response.status_code, "http_error", f"The answer was {response.status_code}, and not runfeed's.")
