"""Programs, run with dummy credentials."""

import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.support.servers import ROOT, accepts, clean_environment
from tests.support.waiting import until


def attempt(*command, cwd=ROOT, env=None, stdin=None):
    environment = clean_environment() | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=cwd, env=environment, input=stdin, text=True, **pipes)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


@contextmanager
def serving(command, port, env, cwd):
    """Runs a server, with exactly this environment, for the length of the block."""
    process = psutil.Popen(command, env=env, cwd=cwd)
    try:
        until(lambda: process.poll() is not None or accepts(port), timeout=120)
        assert process.poll() is None, f"{command[0]} did not start"
        yield f"http://127.0.0.1:{port}"
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
