"""The HTTP functions, as a transport for `runfeed.Client` that uses no socket."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, unquote

import httpx

from runfeed.client import Client
from runfeed.http import history, routes, start, stream
from runfeed.http.app import App
from runfeed.http.auth import Authenticator
from runfeed.settings import Settings
from runfeed.storage.reading.platform import Reader
from runfeed.storage.writing.platform import Platform


class _TokenIsUser(Authenticator):
    def user(self, headers: Mapping[str, str]) -> str:
        return unquote(headers["authorization"].removeprefix("Bearer "))


class Api(httpx.BaseTransport):
    def __init__(self, platform: Platform, reader: Reader) -> None:
        sign_in = _TokenIsUser(Settings(), local=True)
        self._apps: dict[str, App[Any]] = {
            "start": start.create(platform, sign_in),
            "history": history.create(reader, sign_in),
            "stream": stream.create(reader, sign_in, buffered=True),
        }

    def client(self, user: str) -> Client:
        return Client("http://api.invalid", quote(user), retry_seconds=0, transport=self)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        # On another thread, since an async test has an event loop running on this one.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, self._answer(request)).result()

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        app = self._apps[routes.function_for(request.method, request.url.path)]
        response = await httpx.ASGITransport(app).handle_async_request(request)
        return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())
