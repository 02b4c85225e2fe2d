"""The examples in docs/testing.md and the scaffold's test, run as a user would run them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text())


def pytest_in(folder):
    command = [sys.executable, "-P", "-m", "pytest", "-W", "error"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def test_the_manuals_examples_pass(tmp_path):
    for code in examples("agents.md"):
        if named := re.match(r"# (\w+\.py)\n", code):
            (tmp_path / named[1]).write_text(code)
    tests = "\n\n".join(examples("testing.md"))
    (tmp_path / "test_examples.py").write_text(tests)
    assert f"{tests.count('def test_')} passed" in pytest_in(tmp_path)


def test_the_scaffolds_test_is_short_and_passes(tmp_path):
    app = shutil.copytree(ROOT / "infra/scaffold", tmp_path / "app")
    assert len((app / "tests/test_agent.py").read_text().splitlines()) < 10
    assert "1 passed" in pytest_in(app)
