import subprocess
import sys

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, assume, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from runfeed.http import routes
from runfeed.http.openapi import document
from tests.support.servers import clean_environment, send
from tests.support.sse import read_events
from tests.support.stock import stock_server

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
ROUTES = sorted((method.upper(), path) for path, methods in document()["paths"].items() for method in methods)


def test_the_document_has_every_route_and_no_other():
    served = [(route.method, route.path) for route in routes.ROUTES if route.in_openapi]
    assert len(ROUTES) > 20
    assert sorted(served) == ROUTES


def test_a_cold_start_does_not_load_the_document():
    code = "import sys, runfeed.http.history; sys.exit('runfeed.http.openapi' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=clean_environment(), check=True)


@pytest.fixture(scope="module")
def server():
    with stock_server(RUNFEED_STREAM_SECONDS=0.05) as server:
        read_events(server.http, send(server.http, "weather email-ann", "known") + "/events")
        yield server


@pytest.fixture(scope="module")
def schema(server):
    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    schema.validate()
    return schema


# The session that the others read is deleted last.
@pytest.mark.parametrize(("method", "path"), sorted(ROUTES, key=lambda route: (route[0] == "DELETE", route)))
def test_schemathesis_finds_no_server_error_and_no_answer_out_of_shape(server, schema, method, path):
    operation, statuses = schema[path][method], set()
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @seed(5)
    @settings(
        max_examples=40 if operation.body else 12,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.booleans())
    def check(case, random_ids):
        assume("hold" not in str(case.body))
        if not random_ids:
            known = {"session_id": "known", "run_id": "r1"}
            case.path_parameters = {name: known.get(name, value) for name, value in case.path_parameters.items()}
        response = case.call(base_url=server.url, allow_redirects=False)
        statuses.add(response.status_code)
        case.validate_response(response, checks=CHECKS)

    check()
    assert max(statuses) < 500
    assert min(statuses) < 400 or operation.body or "blobs" in path
