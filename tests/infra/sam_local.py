"""`sam local invoke` without Docker: the SAM CLI reads the settings, and what its container would run is run here."""

import json
import platform
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from tests.infra.tools import run, serving
from tests.support.servers import OFFLINE, free_port, tool

ARCHITECTURE = "x86_64" if platform.machine() == "x86_64" else "arm64"
# The real command, up to the point where it would start a container.
DESCRIBE = """
import inspect, json
from samcli.cli.main import cli
from samcli.commands.local.invoke import cli as invoke
from samcli.commands.local.lib.local_lambda import LocalLambdaRunner
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider

signature = inspect.signature(invoke.do_cli)

def describe(*arguments):
    given = signature.bind(*arguments).arguments
    stacks, _ = SamLocalStackProvider.get_stacks(given["template"], parameter_overrides=given["parameter_overrides"])
    functions = SamFunctionProvider(stacks)
    runner = LocalLambdaRunner(None, functions, ".", ".", env_vars_values=json.load(open(given["env_vars"])))
    described = {
        f.name: {"code": f.codeuri, "handler": f.handler, "layers": [layer.codeuri for layer in f.layers],
                 "env": runner._make_env_vars(f).resolve()}
        for f in functions.get_all()
    }
    print("FUNCTIONS", json.dumps(described))

invoke.do_cli = describe
cli(["local", "invoke", "--config-file", "infra/samconfig.toml"], prog_name="sam")
"""


class SamLocal:
    def __init__(self, app, storage, start_lambda):
        self.app = app
        output = run(tool("sam/bin/python"), "-c", DESCRIBE, cwd=app).partition("FUNCTIONS ")[2].splitlines()[0]
        output = output.replace("http://localstack:4566", storage)
        self.functions = json.loads(output.replace("http://host.docker.internal:3001", start_lambda))

    def environment(self, name):
        function = self.functions[f"{name.title()}Function"]
        assert function["env"]["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
        own = {"PATH": f"{tool('lambda/bin')}:/usr/bin:/bin", "LAMBDA_TASK_ROOT": function["code"]}
        return function["env"] | OFFLINE | own | {"PYTHONPATH": ":".join(f"{at}/python" for at in function["layers"])}

    def sample(self, name):
        return json.loads((self.app / f"infra/events/{name}.json").read_text())

    @contextmanager
    def function(self, name):
        """Yields a callable that invokes the built function under AWS's runtime emulator."""
        function, port = self.functions[f"{name.title()}Function"], free_port()
        emulator = next(tool("sam").glob(f"lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-{ARCHITECTURE}"))
        addresses = ["--runtime-interface-emulator-address", f"127.0.0.1:{port}"]
        addresses += ["--runtime-api-address", f"127.0.0.1:{free_port()}"]
        command = [emulator, *addresses, tool("lambda/bin/python"), "-m", "awslambdaric", function["handler"]]
        with serving(command, port, self.environment(name), function["code"]) as url:

            def invoke(event):
                address = f"{url}/2015-03-31/functions/function/invocations"
                result = httpx.post(address, json=event, timeout=60, trust_env=False).raise_for_status().json()
                assert "errorType" not in (result or {}), result
                return result

            yield invoke


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.invokes.append((self.path.split("/")[3], self.headers["x-amz-invocation-type"], job))
        self.send_response_only(202)
        self.end_headers()


@contextmanager
def recording_invokes():
    """In the place of `sam local start-lambda`. Yields its URL and a list of (function, type, payload)."""
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.invokes = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", server.invokes
        finally:
            server.shutdown()
