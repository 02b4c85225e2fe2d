"""Runs the contract tests somewhere else: python -m tests.infra.contract policies|localstack [pytest arguments]."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import localstack_client.session

from tests.infra.front_door import front_door
from tests.infra.policies import Roles
from tests.infra.tools import serving
from tests.support.servers import ROOT, DevServer, clean_environment, free_port, run_ministack, tool

# Left to its defaults, LocalStack listens on every interface, serves DNS and calls home.
CONTAINED = {
    "DISABLE_EVENTS": "1",
    "DNS_ADDRESS": "0",
    "DOCKER_BRIDGE_IP": "127.0.0.1",
    "OVERRIDE_IN_DOCKER": "0",
    "SERVICES": "s3",
    "SKIP_SSL_CERT_DOWNLOAD": "1",
}


def contract(endpoint, arguments):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n",
        "2",
        "--dist",
        "loadfile",
        *(arguments or ["tests/contract"]),
    ]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"RUNFEED_TEST_ENDPOINT": endpoint}).returncode


def policies(arguments):
    roles = Roles()
    with run_ministack() as backend, front_door(backend, backend, roles.admit) as endpoint:
        status = contract(endpoint, arguments)
    for label, grants in (("granted but not used", roles.unused()), ("DENIED", roles.denied)):
        for grant in sorted(grants):
            print(f"{label}:", *grant)
    assert roles.used, "no function's request was judged"
    return status or bool(roles.denied)


def localstack(arguments):
    with ExitStack() as stack:
        given = os.environ.get("LOCALSTACK_HOST")
        host = given or start_localstack_s3(stack).removeprefix("http://")
        os.environ.pop("AWS_ENDPOINT_URL", None)  # which localstack-client would put before the host
        s3 = localstack_client.session.Session(localstack_host=host).client("s3")
        assert "x-localstack" in s3.list_buckets()["ResponseMetadata"]["HTTPHeaders"], f"{host} is not LocalStack"
        endpoint = s3.meta.endpoint_url
        if not given:
            moto = stack.enter_context(DevServer()).storage_url
            endpoint = stack.enter_context(front_door(dynamodb=moto, s3=endpoint))
        before = len(s3.list_buckets()["Buckets"])
        status = contract(endpoint, arguments)
        assert len(s3.list_buckets()["Buckets"]) > before, "no test used LocalStack"
        return status


def start_localstack_s3(stack):
    port, folder = free_port(), stack.enter_context(tempfile.TemporaryDirectory(prefix="localstack-"))
    own = {"GATEWAY_LISTEN": f"127.0.0.1:{port}", "FILESYSTEM_ROOT": folder, "LS_LOG": "error"}
    own["DOCKER_HOST"] = f"unix://{folder}/none"
    command = [tool("localstack/bin/python"), "-m", "localstack.runtime.main"]
    return stack.enter_context(serving(command, port, clean_environment() | CONTAINED | own, folder))


if __name__ == "__main__":
    sys.exit({"policies": policies, "localstack": localstack}[sys.argv[1]](sys.argv[2:]))
