"""One port in front of the four functions that answer requests or the clock, and the routes for development."""

import gc
import os
import re
import socket
import threading
import time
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
from runfeed.http import bodies, cors, history, problems, routes, start, stream
from runfeed.http.app import raw_path
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.local import clients, gateway, guard
from runfeed.local.invocation import Invocation
from runfeed.local.pool import Pool
from runfeed.logs import logger
from runfeed.settings import Settings
from runfeed.storage.reading.platform import Reader
from runfeed.storage.writing.platform import Platform

KILL = re.compile(r"/dev/sessions/([^/]+)/runs/([^/]+)/kill")
SWEEP_SECONDS = 60


class App:
    def __init__(self, settings: Settings, endpoint: str, pool: Pool) -> None:
        def platform(function: str) -> Platform:
            return Platform(settings, *clients.connect(endpoint, function), pool.invoke)

        def reader(function: str) -> Reader:
            return Reader(settings, *clients.connect(endpoint, function))

        self.settings, self.endpoint, self.pool = settings, endpoint, pool
        self.authenticator = Authenticator(settings, local=True)
        self.handlers = {
            "start": lambda_handler(start.create(platform("start"), self.authenticator)),
            "history": lambda_handler(history.create(reader("history"), self.authenticator)),
        }
        # On AWS too this one is served as an ASGI app, behind Lambda Web Adapter.
        self.stream = stream.create(reader("stream"), self.authenticator)
        sweeping = platform("sweeper")
        self.sweeper, self.sessions = sweeper.create(sweeping), sweeping.sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            respond = await self.route(request)
        except ClientDisconnect:
            return
        except Exception as error:
            respond = refusal = problems.response(error)
            cors.add_headers(refusal, request.headers, self.settings.cors_origins)
        await respond(scope, receive, send)

    async def route(self, request: Request) -> ASGIApp:
        if reason := guard.objection(request.headers, self.settings.cors_origins):
            raise Problem("forbidden", reason)
        path = raw_path(request)
        function = routes.function_for(request.method, path)
        if function == "stream":
            return self.stream
        body = await bodies.read(request, self.settings)
        if path.split("/")[1:2] == ["dev"]:
            return await self.dev_route(request, body)
        return await gateway.invoke(function, self.handlers[function], gateway.proxy_event(request, body))

    async def dev_route(self, request: Request, body: bytes) -> Response:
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
        """A worker's job names only its first run, so the worker is found by its session, if this run is active."""
        scope = records.Scope.of(self.authenticator.user(request.headers), session_id)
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
