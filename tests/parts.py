"""Divides the tests in two. `make test` runs the quick part, and `make test-all` adds the rest.

A test is quick unless it is marked `slow` or `tools`, so each is in exactly one part.
"""

import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# These mark a test `tools`. The quick part does not even import the paths, as it may lack the libraries that they use.
TOOL_FIXTURES = {"ministack", "node"}
TOOL_PATHS = [TESTS / "browser", TESTS / "infra", TESTS / "stock/test_openapi.py"]

# Long searches, which are marked `slow`. The quick part has the simulation's examples and its single faults.
SEARCHES = (
    "tests/simulation/test_mutations.py::",
    "tests/simulation/test_programs.py::test_generated_programs_survive_disturbances",
    "tests/simulation/test_programs.py::test_an_example_survives_every_disturbance[no_natural_gap]",
    "tests/simulation/test_programs.py::test_an_example_survives_every_disturbance[completion_order]",
    "tests/simulation/test_programs.py::test_an_example_survives_every_disturbance[uneven_paths]",
    "tests/simulation/test_runtime_rules.py::",
    "tests/simulation/test_schedules.py::test_the_guarantees_hold_in_seeded_schedules",
    "tests/simulation/test_schedules.py::test_a_seed_gives_the_same_calls",
    "tests/simulation/test_store.py::",
)


def pytest_addoption(parser):
    parser.addoption("--part", choices=["quick", "rest"], help="run only this part of the tests")


def pytest_configure(config):
    if config.getoption("part") == "quick":
        # A test that is in the wrong part fails on every machine, and not only on one that lacks the program.
        os.environ.update(PATH=str(Path(sys.executable).parent), TESTS_WITHOUT_TOOLS="1")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("part") == "quick" and in_tool_path(collection_path):
        return True
    return None


@pytest.hookimpl(tryfirst=True)  # so that `-m tools` sees the marks
def pytest_collection_modifyitems(config, items):
    parts = {"quick": [], "rest": []}
    for item in items:
        if in_tool_path(item.path) or TOOL_FIXTURES.intersection(item.fixturenames):
            item.add_marker("tools")
        if item.nodeid.startswith(SEARCHES):
            item.add_marker("slow")
        parts["rest" if item.get_closest_marker("tools") or item.get_closest_marker("slow") else "quick"].append(item)
    if chosen := config.getoption("part"):
        items[:] = parts.pop(chosen)
        config.hook.pytest_deselected(items=parts.popitem()[1])


def in_tool_path(path):
    return any(map(path.is_relative_to, TOOL_PATHS))
