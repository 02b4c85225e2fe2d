"""The real `runfeed dev`, and MiniStack, as subprocesses on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import httpx

from runfeed.settings import Settings
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
OFFLINE = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "PYTHON_DOTENV_DISABLED": "1",
    "SAM_CLI_TELEMETRY": "0",
}

# How Python prints a warning.
WARNING = re.compile(r"\S+:\d+: \w*Warning: .*")


def clean_environment():
    ambient = ("AWS_", "RUNFEED_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "POWERTOOLS_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ambient)} | OFFLINE


def tool(path):
    assert "TESTS_WITHOUT_TOOLS" not in os.environ, f"a test that runs {path} needs the mark `tools`"
    program = ROOT / ".tools" / path
    assert program.exists(), f"{program} is missing: run `make tools`"
    return program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class DevServer:
    """Each has its own data folder, or its own tables and bucket at `endpoint`. A restart keeps the port and data.

    Leaving the block fails if the server, its emulator or a worker has given a warning.
    """

    def __init__(self, agent=None, env=None, endpoint=None, cwd=ROOT):
        self._folder = tempfile.TemporaryDirectory(prefix="runfeed-")
        self._log = Path(self._folder.name, "log")
        self.data = Path(self._folder.name, "data")
        self.agent, self.endpoint, self.cwd = agent, endpoint, cwd
        self.port, self.process, self.http = 0, None, None
        self.env = clean_environment() | {"PYTHONWARNINGS": "default"}
        if endpoint:
            suffix = uuid4().hex[:8]
            self.env["RUNFEED_SESSIONS_TABLE"] = f"runfeed-sessions-{suffix}"
            self.env["RUNFEED_TAIL_TABLE"] = f"runfeed-tail-{suffix}"
            self.env["RUNFEED_BUCKET"] = f"runfeed-data-{suffix}"
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        self.settings = Settings.from_environment(self.env)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise

    def __exit__(self, failure, *_):
        self.kill()
        if self.http:
            self.http.close()
        log = self.log()
        print(log[-8000:])
        self._folder.cleanup()
        warnings = WARNING.findall(log)
        assert failure or not warnings, "\n".join(["runfeed dev gave warnings:", *warnings])

    def start(self):
        command = [sys.executable, "-m", "runfeed", "dev", "--port", str(self.port), "--data", self.data]
        command += ["--agent", self.agent] if self.agent else []
        command += ["--endpoint-url", self.endpoint] if self.endpoint else []
        with self._log.open("ab") as log:
            seen = len(self.log())
            self.process = subprocess.Popen(command, env=self.env, cwd=self.cwd, stdout=log, stderr=log)

        def announced():
            assert self.process.poll() is None, f"runfeed dev ended:\n{self.log()}"
            return re.search(r"runfeed dev: (http://127\.0\.0\.1:(\d+))\n", self.log()[seen:])

        found = until(announced, timeout=90)
        self.url, self.port = found[1], int(found[2])
        if self.http:
            self.http.close()
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, limits=limits)
        self.http.get("/health").raise_for_status()
        vars(self).pop("_clients", None)
        return self

    def kill(self):
        """SIGKILL, as a crash would."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return self._log.read_text(errors="replace")

    def workers(self):
        """[{"pid": ..., "job": its job or None}]"""
        return self.http.get("/dev/state").json()["workers"]

    def jobs(self):
        """Every invoke that has not returned, including those that still wait for a worker to boot."""
        return self.http.get("/dev/state").json()["jobs"]

    def idle(self):
        return not self.jobs()

    def worker_pids(self):
        return [worker["pid"] for worker in self.workers()]

    def deliver(self, job):
        """Invokes a worker, as Lambda does when it delivers an event again."""
        self.http.post("/dev/invoke", json=job).raise_for_status()

    @property
    def storage_url(self):
        """The endpoint in use, which without one given is that of the moto inside."""
        return self.http.get("/dev/state").json()["endpoint"]

    @cached_property
    def _clients(self):
        from runfeed.local.clients import connect

        return connect(self.storage_url, "test")

    @property
    def dynamodb(self):
        return self._clients[0]

    @property
    def s3(self):
        return self._clients[1]

    def items(self, table):
        pages = self.dynamodb.get_paginator("scan").paginate(TableName=table, ConsistentRead=True)
        return [item for page in pages for item in page["Items"]]

    def object_keys(self):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.settings.bucket)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def stored(self):
        """Everything in storage, to compare before and after."""
        tables = (self.settings.sessions_table, self.settings.tail_table)
        items = [sorted(self.items(table), key=lambda item: (item["pk"]["S"], item["sk"]["S"])) for table in tables]
        return *items, self.object_keys()


@contextmanager
def run_ministack(env=None, install="ministack"):
    """Yields its URL."""
    program = tool(f"{install}/bin/ministack")
    port = free_port()
    own = {"BIND_HOST": "127.0.0.1", "GATEWAY_PORT": str(port), "SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0"}
    with tempfile.TemporaryDirectory(prefix="ministack-") as folder:
        # At start it removes containers through any Docker socket that it finds, so it is given none.
        own |= {"TMPDIR": folder, "LOG_LEVEL": "WARNING", "DOCKER_HOST": f"unix://{folder}/none"}
        environment = clean_environment() | own | (env or {})
        process = subprocess.Popen([program], env=environment, cwd=folder, stdout=subprocess.DEVNULL)
        try:
            until(lambda: process.poll() is not None or accepts(port), timeout=90)
            assert process.poll() is None, "MiniStack did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def send(http, text, session=None, run="r1", **fields):
    """Starts a run, in a new session unless one is named, and returns the run's path."""
    session = session or uuid4().hex
    response = http.post(f"/v1/sessions/{session}/runs", json={"id": run, "text": text, **fields})
    assert response.status_code == 201, response.text
    return f"/v1/sessions/{session}/runs/{run}"


def session_of(run_path):
    return run_path.rpartition("/runs/")[0]
