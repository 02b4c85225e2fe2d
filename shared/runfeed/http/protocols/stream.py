"""The streams for useChat and HttpAgent. They only read.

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
from runfeed.http.calls import Call, empty_reply
from runfeed.http.protocols import ag_ui, ui_chunks
from runfeed.http.protocols.superseded import Retracted, SupersededFilter
from runfeed.sessions import history, lookup, run_feed, turns
from runfeed.sessions.run_feed import Events, Pause
from runfeed.storage.failures import is_permanent
from runfeed.storage.reading.platform import Reader

_LONGEST_SECONDS = 900
_SPARE_SECONDS = 5
_BUFFERED_SECONDS = 24  # API Gateway waits 29 seconds for a buffered reply
_STALL_CHECK_MS = 2000
_DONE = b"data: [DONE]\n\n"

_CUT_SHORT = ("stream_closed", "The stream had to close before the run ended. Attach to the run again.")
_SUPERSEDED = ("superseded", "A new worker is writing part of this answer again. Attach to the run again.")
_STALLED = ("prompt_held", "This prompt waits in the queue, after a Stop, a failure or a request for approval.")
_WITHDRAWN = ("run_withdrawn", "This prompt was withdrawn before it started.")


class _Stalled(Exception):
    """The run is queued, and will not start until a client acts."""


def follow_for_ai_sdk(call: Call[Reader], buffered: bool) -> Response:
    """With no run named this is useChat's resume. It replays the newest turn even if that has ended, since it may
    have ended after the page fetched its history. The message keeps its id, so useChat replaces what it has."""
    reader, scope = call.platform, call.scope
    named = call.query("run")
    run_id = check_id(named) if named else lookup.refuse_deleted(reader.sessions.head(scope)).latest
    if run_id is None:
        return empty_reply()
    turn = turns.runs_up_to(reader, scope, _streamable_run(reader, scope, run_id))
    continued = "continued" in call.request.query_params
    chunks = ui_chunks.Chunks(turn, continued)

    def frames() -> sse.Frames:
        yield _frames([chunks.start()])
        for run in turn[-1:] if continued else turn:
            no_events_yet = True
            for batch in _batches(reader, scope, run):
                if isinstance(batch, Pause):
                    yield batch
                else:
                    no_events_yet = False
                    yield _frames(chunk for event in batch for chunk in chunks.take(event))
            if no_events_yet:
                yield _frames(chunks.withdrawn())
        yield _DONE

    return _respond(call, buffered, frames(), ui_chunks.error, {"x-vercel-ai-ui-message-stream": "v1"})


def follow_for_ag_ui(call: Call[Reader], buffered: bool) -> Response:
    reader, scope = call.platform, call.scope
    run = _streamable_run(reader, scope, call.run_id)

    def frames() -> sse.Frames:
        yield _frames([{"type": "RUN_STARTED", "threadId": scope.session_id, "runId": run.id}])
        no_events_yet = True
        for batch in _batches(reader, scope, run):
            if isinstance(batch, Pause):
                yield batch
                continue
            if no_events_yet:
                reset = _snapshots(reader, scope, run.id, batch) if "snapshot" in call.request.query_params else []
                no_events_yet, batch = False, reset + batch[1:]
            yield _frames(batch)
        if no_events_yet:
            yield _frames([ag_ui.error(*_WITHDRAWN)])

    return _respond(call, buffered, frames(), ag_ui.error, {})


def _streamable_run(reader: Reader, scope: Scope, run_id: str) -> Run:
    run = lookup.existing_run(reader, scope, run_id)
    if run.state == "withdrawn":
        raise Problem(*_WITHDRAWN)
    return run


def _batches(reader: Reader, scope: Scope, run: Run) -> Iterator[list[Json] | Pause]:
    """Yields all events up to each wait as one batch, so that a replay can leave out what was superseded."""
    superseded = SupersededFilter()
    lines: list[bytes] = []
    waiting, checked = run.state == "queued", 0
    for item in run_feed.follow(reader, scope, run, 0) or ():
        if isinstance(item, Events):
            waiting = False
            lines += item.lines
        elif isinstance(item, Pause):
            if lines:
                yield superseded.apply(map(loads, lines))
                lines = []
            if waiting and reader.clock.now() - checked >= _STALL_CHECK_MS:
                checked = reader.clock.now()
                if turns.is_stalled(reader, scope, run.id):
                    raise _Stalled
            yield item
    if lines:
        yield superseded.apply(map(loads, lines))


def _snapshots(reader: Reader, scope: Scope, run_id: str, replay: list[Json]) -> list[Json]:
    snapshot = lookup.read(reader, scope).snapshot
    run = lookup.existing_run(reader, scope, run_id)  # read after the snapshot, which may hold its turn already
    before = snapshot.end if run.position is None else min(run.position, snapshot.end)
    prompt = {
        "id": run.id,
        "content": lookup.whole_text(reader, scope, run.prompt),
        "metadata": run.prompt.metadata,
    }
    earlier = history.window(reader, scope, snapshot, before).messages
    return ag_ui.snapshots(earlier, None if run.prompt.resume else prompt, replay)


def _respond(
    call: Call[Reader], buffered: bool, frames: sse.Frames, error: Callable[[str, str], Json], headers: dict[str, str]
) -> Response:
    def explained() -> sse.Frames:
        try:
            yield from frames
        except Retracted:
            yield _frames([error(*_SUPERSEDED)])
        except _Stalled:
            yield _frames([error(*_STALLED)])
        except Exception as failure:
            if not (isinstance(failure, Problem) or is_permanent(failure)):
                raise  # the stream is cut short, which tells the client to attach again
            problem = problems.report(failure)
            yield _frames([error(problem.code, problem.detail)])

    seconds = _BUFFERED_SECONDS if buffered else _seconds_left(call.request) - _SPARE_SECONDS
    return sse.EventStream(call, explained(), seconds, if_cut_short=_frames([error(*_CUT_SHORT)]), headers=headers)


def _seconds_left(request: Request) -> float:
    """Lambda Web Adapter passes on the invocation's deadline, in epoch milliseconds. `runfeed dev` has none."""
    try:
        deadline = int(loads(request.headers["x-amzn-lambda-context"])["deadline"]) / 1000
    except (KeyError, TypeError, ValueError, OverflowError):
        return _LONGEST_SECONDS
    return min(deadline - time.time(), _LONGEST_SECONDS)


def _frames(events: Iterable[Json]) -> bytes:
    return b"".join([b"data: %b\n\n" % dumps(event) for event in events]) or b":\n\n"
