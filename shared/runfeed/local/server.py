"""One port in front of the four functions that answer requests or the clock, and the routes for development."""

import gc
import os
import re
import socket
import threading
import time
from functools import partial
from typing import NoReturn

import uvicorn
import uvloop
from anyio import to_thread
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from runfeed.core import records
from runfeed.core.codec import loads
from runfeed.errors import Problem
from runfeed.functions import sweeper
from runfeed.http import cors, history, start, stream
from runfeed.http.auth import Gate
from runfeed.local import clients, gateway, guard
from runfeed.local.invocation import Invocation
from runfeed.local.pool import Job, Pool
from runfeed.logs import logger
from runfeed.settings import Settings
from runfeed.storage.writing.platform import Platform

STREAMED = re.compile(
    r"/v1/(sessions/[^/]+/(events|export|blobs/[^/]+|runs/[^/]+/events)|ai-sdk/.+/stream|ag-ui/.+)",
)
KILL = re.compile(r"/dev/sessions/([^/]+)/runs/([^/]+)/kill")
SWEEP_SECONDS = 60


def _readers_cannot_invoke(_: Job) -> NoReturn:
    raise PermissionError("a function that reads may not invoke the worker")


class App:
    def __init__(self, settings: Settings, endpoint: str, pool: Pool) -> None:
        def platform(name: str, reader: bool = False) -> Platform:
            invoke = _readers_cannot_invoke if reader else pool.invoke
            return Platform(settings, *clients.connect(endpoint, name), invoke)

        gate = self.gate = Gate(settings, local=True)
        self.settings, self.endpoint, self.pool = settings, endpoint, pool
        self.start = gateway.Function("start", partial(start.create, platform("start"), gate))
        self.history = gateway.Function("history", partial(history.create, platform("history", reader=True), gate))
        self.stream = stream.create(platform("stream", reader=True), gate)
        sweeping = platform("sweeper")
        self.sweeper, self.sessions = sweeper.create(sweeping), sweeping.sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self.route(Request(scope, receive))
        except ClientDisconnect:
            return
        except Exception as error:
            answer = cors.around(gateway.refusal(error), self.settings.cors_origins)
        await answer(scope, receive, send)

    async def route(self, request: Request) -> ASGIApp:
        if reason := guard.objection(request.headers, self.settings.cors_origins):
            raise Problem("forbidden", reason)
        # As in API Gateway, an escaped slash does not divide the path.
        method, path = request.method, request.scope["raw_path"].decode("latin-1")
        if method == "GET" and STREAMED.fullmatch(path):
            return self.stream
        body = await gateway.read_body(request, self.settings.body_bytes)
        if path.split("/")[1:2] == ["dev"]:
            return await self.develop(request, body)
        function = self.start if method in ("POST", "PATCH", "DELETE") else self.history
        return await function.answer(gateway.proxy_event(request, body))

    async def develop(self, request: Request, body: bytes) -> Response:
        match request.method, request.scope["path"]:
            case "GET", "/dev":
                return JSONResponse({"dev": True})
            case "GET", "/dev/state":
                workers = [{"pid": worker.pid, "job": worker.job} for worker in self.pool.workers()]
                return JSONResponse({"endpoint": self.endpoint, "workers": workers, "jobs": self.pool.jobs()})
            case "POST", "/dev/invoke":
                try:
                    self.pool.invoke(dict(loads(body)))
                except (TypeError, ValueError):
                    raise Problem("malformed_json", "The body must be a worker's job, as a JSON object.") from None
                return Response(status_code=202)
            case "POST", path if named := KILL.fullmatch(path):
                return await to_thread.run_sync(self.kill, request, named[1], named[2])
        raise Problem("not_found", "There is no such route.")

    def kill(self, request: Request, session_id: str, run_id: str) -> Response:
        """A worker goes on to its session's next turn within one job, so the head says which run it has."""
        scope = records.Scope.of(self.gate.user(request.headers), session_id)
        jobs = self.pool.workers() if self.sessions.head(scope).active == run_id else []
        workers = [worker for worker in jobs if worker.job and worker.job.get("session") == scope.key]
        if not workers:
            raise Problem("not_found", "No worker has this run.")
        for worker in workers:
            worker.kill()
        return JSONResponse({"killed": [worker.pid for worker in workers]})

    def sweep_forever(self) -> NoReturn:
        interval = self.settings.dev_sweep_seconds or min(self.settings.lease_seconds / 2, SWEEP_SECONDS)
        while True:
            began = time.time()
            try:
                self.sweeper({"source": "aws.events"}, Invocation("runfeed-sweeper", began + SWEEP_SECONDS))
            except Exception:
                logger.exception("the sweeper crashed")
            time.sleep(max(0, began + interval - time.time()))


def serve(app: App, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=600,
    )

    async def run() -> None:
        to_thread.current_default_thread_limiter().total_tokens = clients.CONNECTIONS
        await uvicorn.Server(config).serve([listener])

    threading.Thread(target=app.sweep_forever, daemon=True).start()
    gc.freeze()
    # Off the main thread uvicorn leaves signals alone, so Ctrl-C does not wait for open streams to end.
    serving = threading.Thread(target=lambda: uvloop.run(run()), daemon=True)
    serving.start()
    try:
        serving.join()
    except KeyboardInterrupt:
        os._exit(0)
    os._exit(1)
