"""What a Lambda handler makes of API Gateway's events, and what it gives back."""

import pytest

from runfeed.http.app import App
from tests.access.routes import Functions, Route, S, refusal

RUNS = Route("start", "POST", f"{S}/runs")


@pytest.fixture(scope="module")
def functions():
    return Functions({"RUNFEED_AUTH_HOOK": "tests.access.hooks:awaited"})


def result_of(functions, function, method, path, **fields):
    event = {"httpMethod": method, "path": path, "requestContext": {}, "headers": {"X-Api-Key": "key-1"}, **fields}
    return functions.handlers[function](event, None)


def test_an_async_hook_signs_in_and_comes_before_the_body(functions):
    assert refusal(functions.ask(RUNS, {"x-api-key": "key-1"}, "{")) == (400, "malformed_json")
    assert refusal(functions.ask(RUNS, {}, " " * 6_000_000)) == (401, "unauthorized")


@pytest.mark.parametrize("headers", [None, {"Host": "[::1]:8000"}, {"X-Name": "é李"}])
def test_any_headers_are_taken(functions, headers):
    assert result_of(functions, "history", "GET", "/health", headers=headers)["statusCode"] == 200


@pytest.mark.parametrize("body", [{"body": '["\ud800"]'}, {"body": "W10=", "isBase64Encoded": True}])
def test_a_body_reaches_validation_in_either_encoding(functions, body):
    assert result_of(functions, "start", "POST", "/v1/sessions/s/runs", **body)["statusCode"] == 422


@pytest.mark.parametrize("path", ["/", "/assets/icon.svg", "/assets/app.js", "/health/", "/none"])
def test_no_reply_is_base64(functions, path):
    result = result_of(functions, "history", "GET", path)
    assert result["body"] and not result["isBase64Encoded"]


def test_a_function_does_not_serve_the_route_of_another(functions):
    for function in "history", "stream":
        assert refusal(functions.ask(RUNS._replace(function=function), {"x-api-key": "key-1"})) == (404, "not_found")


def test_a_route_without_a_handler_stops_the_function_from_starting():
    with pytest.raises(ValueError, match="followRun"):
        App("stream", {}, None, None)
