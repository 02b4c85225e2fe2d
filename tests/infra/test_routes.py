"""The API in the template sends each route in the code to the function that serves it."""

import re

import pytest

from runfeed.http.routes import ROUTES
from tests.infra.template import Stack


@pytest.fixture(scope="module")
def routes():
    """(function, method, path), with a name in the place of each parameter."""
    assert len(ROUTES) > 15
    return {(route.function.title(), route.method, example(route)) for route in ROUTES}


def example(route):
    return re.sub(r"{\w+}", "x", route.path)


def integration_of(method, path):
    """Takes the most specific resource for the path, and does not count on falling back from it to a greedy one."""
    paths = Stack()["Api"]["Body"]["paths"]

    def matches(resource):
        return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", resource.replace("{proxy+}", ".+")), path)

    resource = min(filter(matches, paths), key=lambda resource: ("+" in resource, -len(resource.split("{")[0])))
    return paths[resource].get(method.lower(), {}).get("x-amazon-apigateway-integration")


def served_by(method, path):
    integration = integration_of(method, path)
    return integration and re.search(r"<(\w+)Function", integration["uri"])[1]


def test_every_route_reaches_its_function(routes):
    assert {(served_by(method, path), method, path) for _, method, path in routes} == routes


def test_every_preflight_reaches_history(routes):
    assert {served_by("OPTIONS", path) for _, _, path in routes if path.startswith("/v1/")} == {"History"}


def test_a_route_that_streams_is_not_buffered():
    modes = {integration_of(r.method, example(r)).get("responseTransferMode") for r in ROUTES if r.streams}
    assert modes == {"STREAM"}
