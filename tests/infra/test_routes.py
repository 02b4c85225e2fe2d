"""The API in the template sends each route in the code to the function that serves it."""

import re
from unittest.mock import Mock

import pytest

from runfeed.http import history, start, stream
from runfeed.http.auth import Gate
from runfeed.settings import Settings
from runfeed.storage.writing.platform import Platform
from tests.infra.template import Stack


@pytest.fixture(scope="module")
def routes():
    """(function, method, path), with a name in the place of each parameter."""
    platform, gate = Platform(Settings(), Mock(), Mock(), Mock()), Gate(Settings())
    found = {("Stream", "GET", route.path) for route in stream.create(platform, gate).routes}
    for name, module in (("Start", start), ("History", history)):
        app = module.create(platform, gate).app
        found |= {(name, route.method, route.path) for route in app._static_routes + app._dynamic_routes}
    assert len(found) > 15
    return {(name, method, re.sub(r"[<{].*?[>}]", "x", path)) for name, method, path in found}


def served_by(method, path):
    """Takes the most specific resource for the path, and does not count on falling back from it to a greedy one."""
    paths = Stack()["Api"]["Body"]["paths"]

    def matches(resource):
        return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", resource.replace("{proxy+}", ".+")), path)

    resource = min(filter(matches, paths), key=lambda resource: ("+" in resource, -len(resource.split("{")[0])))
    integration = paths[resource].get(method.lower(), {}).get("x-amazon-apigateway-integration")
    return integration and re.search(r"<(\w+)Function", integration["uri"])[1]


def test_every_route_reaches_its_function(routes):
    assert {(served_by(method, path), method, path) for _, method, path in routes} == routes


def test_every_preflight_reaches_history(routes):
    assert {served_by("OPTIONS", path) for _, _, path in routes if path.startswith("/v1/")} == {"History"}
