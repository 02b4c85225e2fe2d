"""The real handlers in this process, on real storage, with a clock that can be set and hooks between their calls.

Nothing runs by itself: an invoke only adds to `jobs`, so a test decides what happens when.
"""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import chain
from unittest.mock import patch
from uuid import uuid4

import httpx

from runfeed.core.records import Job
from runfeed.functions import sweeper, worker
from runfeed.http import history, routes, start, stream
from runfeed.http.auth import Authenticator
from runfeed.http.proxy_events import lambda_handler
from runfeed.local.clients import connect, create_missing
from runfeed.local.invocation import Invocation
from runfeed.runtime.attempt import Attempt
from runfeed.settings import Settings
from runfeed.storage.clock import Clock
from runfeed.storage.reading.platform import Reader
from runfeed.storage.writing.platform import Platform
from tests.agents.gated import perform
from tests.support.chat import Chat, traces
from tests.support.functions import invoke

COMMIT = "TransactWriteItems"
FUNCTIONS = ("start", "history", "stream", "worker", "sweeper")
READERS = ("history", "stream")


class Crash(BaseException):
    """The end of a function's process: nothing in it catches this."""


class MovableClock(Clock):
    ahead = 0

    def now(self):
        return super().now() + self.ahead

    def advance(self, seconds):
        self.ahead += round(seconds * 1000)


class World:
    def __init__(self, endpoint, **settings):
        names = {name: f"{name.replace('_', '-')}-{uuid4().hex}" for name in ("sessions_table", "tail_table", "bucket")}
        self.settings = Settings(**{**names, "user_runs": 10_000, **settings})
        create_missing(self.settings, endpoint)
        self.clients = {name: connect(endpoint, name) for name in FUNCTIONS}
        self.dynamodb, self.s3 = connect(endpoint, "test")
        self.clock, self.jobs, self.ran = MovableClock(), [], []
        self.http = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(self._answer))
        self._loop = asyncio.new_event_loop()
        self.restart()

    def close(self):
        self._loop.close()
        for client in (self.http, self.dynamodb, self.s3, *chain(*self.clients.values())):
            client.close()

    def restart(self):
        """New instances of every function, with nothing cached."""
        platforms = self.platforms = {name: self._platform(name) for name in FUNCTIONS}
        authenticator = Authenticator(self.settings, local=True)
        self._handlers = {
            "start": lambda_handler(start.create(platforms["start"], authenticator)),
            "history": lambda_handler(history.create(platforms["history"], authenticator)),
            "stream": lambda_handler(stream.create(platforms["stream"], authenticator, buffered=True)),
        }
        # A worker keeps its loop until its process ends, so each is given the one that `close` closes.
        with patch.object(asyncio, "new_event_loop", return_value=self._loop):
            self._worker = worker.create(platforms["worker"], self._agent)

    def chat(self):
        """A new session, with the jobs and executions of earlier ones forgotten."""
        self.jobs.clear()
        self.ran.clear()
        return Chat(self.http)

    def work(self):
        """Delivers every job, and those that they lead to."""
        while self.jobs:
            self._worker(self.jobs.pop(0), _context())

    def begin(self):
        """A worker takes the run that a job is waiting for, and is held before its agent runs."""
        while True:
            job, deadline = Job(**self.jobs.pop(0)), self.clock.now() + 900_000
            if attempt := Attempt.begin(self.platforms["worker"], self._agent, job, deadline):
                return attempt

    def finish(self, attempt):
        """The held worker runs its agent, commits, and invokes the next."""
        attempt.watch()
        if attempt.decision is None:
            asyncio.run(attempt.play())
        attempt.conclude()

    def turn(self, chat, run, text=None, **fields):
        chat.send(run, text, **fields)
        self.finish(self.begin())

    def sweep(self, after=0):
        self.clock.advance(after)
        assert sweeper.create(self.platforms["sweeper"])({}, _context())["SweepErrors"] == 0

    def stored(self, chat):
        return traces(self.dynamodb, self.s3, self.settings, chat.id)

    @contextmanager
    def hook(self, function, event, handler):
        emitters = [client.meta.events for client in self.clients[function]]
        for emitter in emitters:
            emitter.register(event, handler)
        try:
            yield
        finally:
            for emitter in emitters:
                emitter.unregister(event, handler)

    @contextmanager
    def at(self, function, when, operation, action, needed=True):
        """Does `action` once, `before` or `after` the function's next call of this storage operation."""
        pending = [action]

        def handler(**_):
            if pending:
                pending.pop()()

        with self.hook(function, f"{when}-call.*.{operation}", handler):
            yield
        assert not (needed and pending), f"{function} never called {operation}"

    @contextmanager
    def metered(self):
        """Gives a counter that ends up with the calls of all functions by operation, and their `bytes` both ways."""
        calls, sizes = [], []

        def sent(request, event_name, **_):
            calls.append(event_name.rpartition(".")[2])
            sizes.append(int(request.headers.get("Content-Length", 0)))

        def received(http_response, **_):
            sizes.append(int(http_response.headers["Content-Length"]))

        cost = Counter()
        with ExitStack() as hooks:
            for function in FUNCTIONS:
                hooks.enter_context(self.hook(function, "before-send", sent))
                hooks.enter_context(self.hook(function, "after-call", received))
            yield cost
        cost.update(calls, bytes=sum(sizes))

    def _platform(self, function):
        if function in READERS:
            return Reader(self.settings, *self.clients[function], self.clock)
        return Platform(self.settings, *self.clients[function], self._invoke, self.clock)

    def _invoke(self, job):
        self.jobs.append(job)

    def _agent(self, ctx):
        self.ran.append((ctx.run_id, ctx.text))
        return perform(ctx)

    def _answer(self, request):
        return invoke(self._handlers[routes.function_for(request.method, request.url.path)], request)


def crash():
    raise Crash


def _context():
    return Invocation("test", time.time() + 900)
