import re
import subprocess
import sys

import pytest

from runfeed.core.lifecycle import TRANSITIONS
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ARCHITECTURE = (ROOT / "docs/architecture.md").read_text()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_each_guarantee_names_a_test_that_make_test_runs():
    named = re.findall(r"(?m)^\| (G\d+) .*`(\S+)::(\w+)` \|$", ARCHITECTURE)
    assert [guarantee for guarantee, *_ in named] == [f"G{number}" for number in range(1, 12)]
    tests = {f"tests/{path}::{name}" for _, path, name in named}
    command = [sys.executable, "-m", "pytest", "--part=quick", "--collect-only", "--quiet", "--assert=plain", *tests]
    collected = subprocess.check_output(command, cwd=ROOT, text=True)
    assert set(re.findall(r"(?m)^tests/\S+::\w+", collected)) == tests


def test_the_states_are_those_of_the_transition_table():
    for state, targets in TRANSITIONS.items():
        assert f"| `{state}` | {', '.join(f'`{target}`' for target in targets)} |" in ARCHITECTURE
