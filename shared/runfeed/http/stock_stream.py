"""The streams of the stock front ends. They only read.

These clients cannot resume and take any close for success. So a stream stays open for as long as the platform allows,
and one that cannot go on to the run's end says so in an error.
"""

import time
from collections.abc import Callable, Iterable, Iterator

from starlette.requests import Request
from starlette.responses import Response

from runfeed.core.codec import Json, dumps, loads
from runfeed.core.records import Run, Scope, check_id
from runfeed.errors import Problem
from runfeed.http import problems, sse
from runfeed.http.protocols import ag_ui, ui_chunks
from runfeed.http.protocols.sieve import Retracted, Sieve
from runfeed.sessions import history, lookup, run_feed, turns
from runfeed.sessions.run_feed import Events, Pause
from runfeed.storage.reading.platform import Reader

_LONGEST_SECONDS = 900
_SPARE_SECONDS = 5
_BUFFERED_SECONDS = 24  # a buffered answer has to beat the front door's 29 seconds
_STALL_CHECK_MS = 2000
_DONE = b"data: [DONE]\n\n"

_CUT_SHORT = ("stream_closed", "The stream had to close before the run ended. Attach to the run again.")
_SUPERSEDED = ("superseded", "A new worker is writing part of this answer again. Attach to the run again.")
_STALLED = ("prompt_held", "This prompt waits in the queue, after a Stop, a failure or a request for approval.")
_WITHDRAWN = ("run_withdrawn", "This prompt was withdrawn before it started.")


class _Stalled(Exception):
    pass


class Streams:
    def __init__(self, platform: Reader, buffered: bool) -> None:
        self._platform, self._buffered = platform, buffered

    def ai_sdk(self, request: Request, scope: Scope) -> Response:
        """With no run named this is useChat's resume. It replays the newest turn even if that has ended, since it may
        have ended after the page fetched its history. The message keeps its id, so useChat replaces what it has."""
        named = request.query_params.get("run")
        run_id = check_id(named) if named else lookup.refuse_deleted(self._platform.sessions.head(scope)).latest
        if run_id is None:
            return Response(None, 204, problems.HEADERS)
        turn = turns.runs_up_to(self._platform, scope, self._run(scope, run_id))
        continued = "continued" in request.query_params
        chunks = ui_chunks.Chunks(turn, continued)

        def frames() -> sse.Frames:
            yield _frames([chunks.start()])
            for run in turn[-1:] if continued else turn:
                silent = True
                for batch in self._batches(scope, run):
                    if isinstance(batch, Pause):
                        yield batch
                    else:
                        silent = False
                        yield _frames(chunk for event in batch for chunk in chunks.take(event))
                if silent:
                    yield _frames(chunks.withdrawn())
            yield _DONE

        return self._respond(request, frames(), ui_chunks.error, {"x-vercel-ai-ui-message-stream": "v1"})

    def ag_ui(self, request: Request, scope: Scope) -> Response:
        run = self._run(scope, check_id(request.path_params["run_id"]))

        def frames() -> sse.Frames:
            yield _frames([{"type": "RUN_STARTED", "threadId": scope.session_id, "runId": run.id}])
            silent = True
            for batch in self._batches(scope, run):
                if isinstance(batch, Pause):
                    yield batch
                    continue
                if silent:
                    reset = self._snapshots(scope, run.id, batch) if "snapshot" in request.query_params else []
                    silent, batch = False, reset + batch[1:]
                yield _frames(batch)
            if silent:
                yield _frames([ag_ui.error(*_WITHDRAWN)])

        return self._respond(request, frames(), ag_ui.error, {})

    def _run(self, scope: Scope, run_id: str) -> Run:
        run = lookup.existing_run(self._platform, scope, run_id)
        if run.state == "withdrawn":
            raise Problem(*_WITHDRAWN)
        return run

    def _batches(self, scope: Scope, run: Run) -> Iterator[list[Json] | Pause]:
        """All that is there before each wait is one batch, so a replay has no superseded output in it."""
        platform, sieve = self._platform, Sieve()
        lines: list[bytes] = []
        waiting, checked = run.state == "queued", 0
        for item in run_feed.follow(platform, scope, run, 0) or ():
            if isinstance(item, Events):
                waiting = False
                lines += item.lines
            elif isinstance(item, Pause):
                if lines:
                    yield sieve.sift(map(loads, lines))
                    lines = []
                if waiting and platform.clock.now() - checked >= _STALL_CHECK_MS:
                    checked = platform.clock.now()
                    if turns.is_stalled(platform, scope, run.id):
                        raise _Stalled
                yield item
        if lines:
            yield sieve.sift(map(loads, lines))

    def _snapshots(self, scope: Scope, run_id: str, replay: list[Json]) -> list[Json]:
        platform = self._platform
        snapshot = lookup.read(platform, scope).snapshot
        run = lookup.existing_run(platform, scope, run_id)  # after the snapshot, which may have its turn already
        before = snapshot.end if run.position is None else min(run.position, snapshot.end)
        prompt = {
            "id": run.id,
            "content": lookup.whole_text(platform, scope, run.prompt),
            "metadata": run.prompt.metadata,
        }
        earlier = history.window(platform, scope, snapshot, before).messages
        return ag_ui.snapshots(earlier, None if run.prompt.resume else prompt, replay)

    def _respond(
        self, request: Request, frames: sse.Frames, error: Callable[[str, str], Json], headers: dict[str, str]
    ) -> Response:
        def explained() -> sse.Frames:
            try:
                yield from frames
            except Retracted:
                yield _frames([error(*_SUPERSEDED)])
            except _Stalled:
                yield _frames([error(*_STALLED)])
            except Problem as problem:
                yield _frames([error(problem.code, problem.detail)])

        seconds = _BUFFERED_SECONDS if self._buffered else _seconds_left(request) - _SPARE_SECONDS
        return sse.respond(explained(), seconds, False, _frames([error(*_CUT_SHORT)]), headers)


def _seconds_left(request: Request) -> float:
    """Lambda Web Adapter passes on the invocation's deadline, in epoch milliseconds. `runfeed dev` has none."""
    try:
        deadline = int(loads(request.headers["x-amzn-lambda-context"])["deadline"]) / 1000
    except (KeyError, TypeError, ValueError, OverflowError):
        return _LONGEST_SECONDS
    return min(deadline - time.time(), _LONGEST_SECONDS)


def _frames(events: Iterable[Json]) -> bytes:
    return b"".join([b"data: %b\n\n" % dumps(event) for event in events]) or b":\n\n"
