"""How soon a function gives its first reply, and how soon `runfeed dev` is ready."""

import compileall
import json
import subprocess
import sys
import time
from statistics import median
from uuid import uuid4

from tests.bench import measures, scale, systems
from tests.support.issuer import Issuer
from tests.support.servers import ROOT
from tests.support.vendors import VENDORS

FIRST_REPLY = """
import json, sys, time, types
event = json.load(sys.stdin)
began = time.perf_counter()
{imports}
import lambda_function
reply = lambda_function.handler(event, types.SimpleNamespace(aws_request_id="bench"))
assert reply["statusCode"] < 300, reply
print((time.perf_counter() - began) * 1000)
"""
FIRST_ANSWER = """
import asyncio, time
began = time.perf_counter()
import lambda_function
from runfeed.models import base, load_model
settings = lambda_function.platform.settings
async def ask():
    pieces = load_model(settings.model, settings).stream(base.Request("", [base.Message("user", "hi")]))
    print([(time.perf_counter() - began) * 1000 async for _ in pieces][0])
asyncio.run(ask())
"""
BOTO3_ALONE = """
import time
began = time.perf_counter()
import boto3
boto3.client("dynamodb"), boto3.client("s3")
print((time.perf_counter() - began) * 1000)
"""


def milliseconds(code, env, cwd=ROOT, given=""):
    done = subprocess.run([sys.executable, "-c", code], input=given, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.splitlines()[-1])


def cold(endpoint, report):
    """From the first import to the first reply, with a bearer token to check and its keys to fetch."""
    compileall.compile_dir(ROOT / "shared", quiet=1)  # as the build does
    with Issuer() as issuer, systems.runfeed(endpoint, **_settings(issuer)) as system:
        signed_in, env = issuer.headers(), system.server.env | {"AWS_ENDPOINT_URL": endpoint}
        system.call("POST", "/v1/sessions/sample/runs", {"id": "first", "text": '{"tokens": 10}'}, headers=signed_in)
        system.pieces("/v1/sessions/sample/runs/first/events", headers=signed_in)

        def first_reply(name):
            event = json.loads((ROOT / f"infra/events/{name}.json").read_text())
            event["headers"] |= signed_in
            event["multiValueHeaders"] |= {header: [value] for header, value in signed_in.items()}
            if name == "start":
                event["path"] = f"/v1/sessions/{uuid4().hex}/runs"
            code = FIRST_REPLY.format(imports="import uvicorn" if name == "stream" else "")
            return milliseconds(code, env | {"RUNFEED_USER_RUNS": "99"}, ROOT / "functions" / name, json.dumps(event))

        for name in "start", "history", "stream":
            report.figure(f"{name}, ms", median(first_reply(name) for _ in range(11)), 350)
        report.figure("boto3 with two clients, ms", median(milliseconds(BOTO3_ALONE, env) for _ in range(11)))
        for name, mock in VENDORS.items():
            with mock() as vendor:
                times = [milliseconds(FIRST_ANSWER, env | vendor.env, ROOT / "functions/worker") for _ in range(7)]
                report.figure(f"worker, to the first token from {name}, ms", median(times))


def _settings(issuer):
    return {name.removeprefix("RUNFEED_"): value for name, value in issuer.env.items()}


def dev(endpoint, report):
    """On the moto inside, empty and with 1,000 stored turns, and the commands that talk to it."""
    with systems.runfeed(None) as system:
        server = system.server
        for turns in 0, 1000:
            for number in range(turns):
                system.receive(f"s{number % 20}", system.send(f"s{number % 20}", tokens=200))
            server.kill()
            began = time.perf_counter()
            server.start()
            report.figure(f"ready with {turns:,} turns, ms", (time.perf_counter() - began) * 1000, 3000)
            system = systems.Runfeed(server.port, server)
            report.figure(f"send to first token with {turns:,} turns, ms", measures.first_token(system, 15))
        report.figure("list sessions, ms", scale.timed(system.call, "GET", "/v1/sessions"))
        run = system.send("s0", tokens=10_000)
        there = ["--url", server.url]
        for command in ["tail", "s0", run, *there], ["inspect", "s0", *there], ["init", server.data / "app"]:
            call = [sys.executable, "-m", "runfeed", *command]
            report.figure(f"runfeed {command[0]}, ms", scale.timed(subprocess.check_output, call))
