"""A producer for the Durable Streams server, which is only a log. Usage: log_app.py PORT LOG_PORT

It appends as that project's own producer does: one request in flight, carrying all that has gathered meanwhile.
"""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import urllib3
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.bench.script import as_event, produce

log = urllib3.HTTPConnectionPool("127.0.0.1", int(sys.argv[2]), maxsize=64)
threads = ThreadPoolExecutor(64)
running = set()


async def call(method, path, events=None, close=False):
    headers = {"Content-Type": "application/json"} | ({"Stream-Closed": "true"} if close else {})
    body = json.dumps(events) if events else None
    response = await asyncio.get_running_loop().run_in_executor(threads, log.urlopen, method, path, body, headers)
    assert response.status < 300, response.data


async def turn(path, prompt):
    waiting, ready = [], asyncio.Event()

    async def gather():
        async for item in produce(prompt):
            waiting.append(as_event(item))
            ready.set()

    agent = asyncio.create_task(gather())
    agent.add_done_callback(lambda _: ready.set())
    last = False
    while not last:
        await ready.wait()
        ready.clear()
        batch, waiting[:], last = waiting[:], [], agent.done()
        await call("POST", path, batch, close=last)


async def send(request):
    body = await request.json()
    path = f"/{request.path_params['session']}/{body['id']}"
    await call("PUT", path)
    running.add(task := asyncio.create_task(turn(path, body["text"])))
    task.add_done_callback(running.discard)
    return JSONResponse({}, 201)


app = Starlette(routes=[Route("/v1/sessions/{session}/runs", send, methods=["POST"])])
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", timeout_keep_alive=600)
