"""The process that serves DynamoDB and S3 from moto, and mirrors each change to disk before it replies.

moto is not atomic. Here a request is handled without yielding on a single thread, which is the lock around it.
"""

import asyncio
import gc
import json
import os
import socket
import sqlite3
import sys
import time
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.request import Request as MotoRequest
from moto.dynamodb.responses import DynamoHandler
from moto.s3.responses import S3Response
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from runfeed.core.lifecycle import ACTIVE
from runfeed.local import guard
from runfeed.local.backends import REGION, Objects, Tables
from runfeed.local.disk import Address, Disk
from runfeed.settings import Settings
from runfeed.storage.schema import TTL_ATTRIBUTE, table_definitions

tables, objects = Tables(), Objects()


class DynamoDB(DynamoHandler):
    dynamodb_backend = tables

    def get_current_account(self) -> str:
        return DEFAULT_ACCOUNT_ID


class S3(S3Response):
    backend = objects

    def get_current_account(self) -> str:
        return DEFAULT_ACCOUNT_ID


def ask_moto(method: str, url: str, headers: Any, body: bytes) -> Any:
    request = MotoRequest.from_primitives(method, url, headers, body)
    if "x-amz-target" in headers:
        dispatch = DynamoDB.dispatch
    else:
        dispatch = S3.key_dispatch if "/" in request.path.strip("/") else S3.bucket_dispatch
    return dispatch(request, request.raw_url, request.headers)


class Emulator:
    def __init__(self, settings: Settings, disk: Disk) -> None:
        self.settings, self.disk = settings, disk
        headers = {"x-amz-target": "DynamoDB_20120810.CreateTable", "content-type": "application/x-amz-json-1.0"}
        for definition in table_definitions(settings):
            ask_moto("POST", "http://localhost/", headers, json.dumps(definition).encode())
        objects.create_bucket(settings.bucket, REGION)
        self.load()

    def load(self) -> None:
        """Slots of runs that have ended are dropped: S3 has their events, and they are most of the rows."""
        sessions, tail, bucket = self.settings.sessions_table, self.settings.tail_table, self.settings.bucket
        live = set()
        for pk, sk, value in self.disk.read(sessions):
            state = tables.restore((sessions, pk, sk), value).attrs.get("state")
            if state and state.value in ACTIVE:
                live.add((pk, sk.removeprefix("run#")))
        spent: list[tuple[Address, None]] = []
        for pk, sk, value in self.disk.read(tail):
            if (pk, sk.partition("/")[0]) in live:
                tables.restore((tail, pk, sk), value)
            else:
                spent.append(((tail, pk, sk), None))
        self.disk.write(spent)
        for key, _, value in self.disk.read(bucket):
            objects.restore((bucket, key, ""), value)

    def save(self) -> None:
        for backend in (tables, objects):
            if backend.touched:
                self.disk.write((address, backend.dump(address)) for address in backend.touched)
                backend.touched.clear()

    async def expire_forever(self) -> None:
        while True:
            now = time.time()
            for name, table in tables.tables.items():
                for item in [item for shelf in table.items.values() for item in shelf.values()]:
                    if TTL_ATTRIBUTE in item.attrs and float(item.attrs[TTL_ATTRIBUTE].value) < now:
                        tables.delete_item(name, item.to_json()["Attributes"])
            self.save()
            await asyncio.sleep(self.settings.lease_seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        # A page cannot add an Authorization header to a request without also giving away its Origin.
        if guard.objection(request.headers) or "authorization" not in request.headers:
            return await Response(status_code=403)(scope, receive, send)
        try:
            body = await request.body()
        except ClientDisconnect:
            return None
        url = f"http://localhost{scope['raw_path'].decode()}?{scope['query_string'].decode()}"
        status, headers, content = ask_moto(request.method, url, request.headers, body)
        self.save()
        sent = {name.lower(): str(value) for name, value in headers.items()}
        if request.method != "HEAD":
            sent.pop("content-length", None)
        return await Response(content, status, sent)(scope, receive, send)


async def serve(emulator: Emulator, listener: socket.socket) -> None:
    asyncio.get_running_loop().add_reader(sys.stdin, os._exit, 0)
    config = uvicorn.Config(
        emulator,
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="warning",
        server_header=False,
        date_header=False,
        timeout_keep_alive=86400,
    )
    await asyncio.gather(uvicorn.Server(config).serve([listener]), emulator.expire_forever())


def main(listener: socket.socket, data: Path) -> None:
    gc.disable()
    file = data / "runfeed.sqlite"
    try:
        emulator = Emulator(Settings.from_environment(), Disk(file))
    except sqlite3.Error as error:
        print(f"cannot read {file}: {error}. Delete it to start afresh", flush=True)
        return
    # moto loads much of S3 on first use.
    ask_moto("GET", f"http://localhost/{emulator.settings.bucket}/warm", {}, b"")
    gc.freeze()
    gc.enable()
    try:
        print("ready", flush=True)
    except BrokenPipeError:
        os._exit(0)  # the server could not start, and has said why
    uvloop.run(serve(emulator, listener))


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
