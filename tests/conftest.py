import gc
import os
import shutil

import pytest

from tests.infra.front_door import front_door
from tests.infra.policies import Roles
from tests.support.servers import OFFLINE, DevServer, run_ministack

os.environ.update(OFFLINE)

# With this set, tests that take `endpoint` run against that emulator alone.
GIVEN_ENDPOINT = os.environ.get("RUNFEED_TEST_ENDPOINT")

MOTO_AND_MINISTACK = ["moto", pytest.param("ministack", marks=pytest.mark.tools)]


def pytest_collection_finish():
    gc.freeze()  # what has been imported, so that collecting garbage is quick


@pytest.fixture(scope="module", autouse=True)
def _collect_garbage():
    """What is left unclosed warns when it is collected, and that should fail the module that left it."""
    yield
    gc.collect()


@pytest.fixture(scope="session")
def node():
    program = shutil.which("node")
    assert program, "Node is missing: run `make tools`"
    return program


@pytest.fixture(scope="session")
def moto():
    with DevServer() as server:
        yield server.storage_url


@pytest.fixture(scope="session")
def ministack():
    with run_ministack() as url:
        yield url


@pytest.fixture(scope="module", params=MOTO_AND_MINISTACK)
def storage(request):
    """The URL of an emulator that other tests use too, for handlers that run in the test's own process."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module", params=["given"] if GIVEN_ENDPOINT else MOTO_AND_MINISTACK)
def endpoint(request):
    """What to pass to DevServer as `endpoint`: None means the moto inside.

    On MiniStack, each function is held to its role in template.yaml.
    """
    if request.param != "ministack":
        yield GIVEN_ENDPOINT or None
        return
    backend, roles = request.getfixturevalue("ministack"), Roles()
    with front_door(backend, backend, roles.admit) as url:
        yield url
    assert not roles.denied
