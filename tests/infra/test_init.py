"""`runfeed init`, from the checkout and from installs outside it."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.agent.talk import Talk
from tests.infra.tools import attempt, run
from tests.support.provider import Provider, Refusal
from tests.support.servers import ROOT, DevServer

UV = Path(sys.executable).with_name("uv")
INIT = (sys.executable, "-m", "runfeed", "init")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("functions", "infra", "shared"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        ".gitignore",
        "README.md",
        "pyproject.toml",
        "template.yaml",
        *(p.name for p in ROOT.glob("LICENSE*")),
    ):
        shutil.copy(ROOT / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "all", cwd=folder)
    return folder


@pytest.fixture
def app(tmp_path):
    run(*INIT, "my app", cwd=tmp_path)
    return tmp_path / "my app"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_writes_the_same_app_and_its_test_passes(source, checkout, tmp_path):
    url = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=checkout)
        url = next(tmp_path.glob("*.whl")).as_uri()
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(UV, "pip", "install", "--python", "env", f"runfeed[local] @ {url}", "pytest", cwd=tmp_path)

    run(tmp_path / "env/bin/runfeed", "init", "installed", cwd=tmp_path)

    run(*INIT, "editable", cwd=tmp_path, env={"PYTHONPATH": str(checkout / "shared")})
    assert contents(tmp_path / "installed") == contents(tmp_path / "editable")
    assert "1 passed" in run(tmp_path / "env/bin/pytest", cwd=tmp_path / "installed")


def test_the_documented_git_install_works_on_the_pip_that_python_ships(checkout, tmp_path):
    documented = re.search(r'pip install "(.*git\+.*)"', (ROOT / "docs/deploy.md").read_text())[1]
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    requirement = documented.replace("/path/to/runfeed", str(checkout))
    assert "Successfully installed runfeed" in run(tmp_path / "env/bin/pip", "install", "--no-deps", requirement)


def test_dev_in_an_app_runs_its_agent_with_its_dotenv(app):
    lines = ["\ufeffRUNFEED_MODEL=openai:test", "export OPENAI_API_KEY='from-the-file'"]
    with Provider() as provider:
        lines += ["RUNFEED_SYSTEM_PROMPT=Lost", f'OPENAI_BASE_URL="{provider.url}"  # local']
        (app / ".env").write_bytes("\r\n".join(lines).encode())
        provider.script(Refusal(400, "No such thing as from-the-file here"))
        with DevServer(env={"PYTHON_DOTENV_DISABLED": "", "RUNFEED_SYSTEM_PROMPT": "Set"}, cwd=app) as server:
            assert Talk(server, None).say("hi") == "model_refused"
            assert "No such thing as [key] here" in server.log()
    assert provider.headers[0]["Authorization"] == "Bearer from-the-file"
    assert provider.requests[0]["messages"][0]["content"] == "Set"
    assert [tool["function"]["name"] for tool in provider.requests[0]["tools"]] == ["count_words"]


def test_the_apps_template_is_the_repositorys_with_its_own_agent(app):
    pairs = zip(*((folder / "template.yaml").read_text().splitlines() for folder in (ROOT, app)), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]] == [('    Default: ""', "    Default: agent:agent")]


def test_it_overwrites_nothing(app):
    (app / "agent.py").write_text("mine")
    before = contents(app)
    for arguments, reason in (
        ([app], "is not empty"),
        ([app / "agent.py"], "cannot write"),
        (["--upgrade", app / "infra"], "was not written by runfeed init"),
    ):
        result = attempt(*INIT, *arguments)
        assert (result.returncode, result.stdout.count("\n")) == (1, 1)
        assert reason in result.stdout
    assert contents(app) == before


def test_it_moves_into_a_new_repository(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    run(*INIT, ".", cwd=tmp_path)
    assert {"mine", ".env", ".runfeed/"} <= set((tmp_path / ".gitignore").read_text().split())


def test_an_upgrade_replaces_runfeed_and_keeps_the_users_files(app):
    fresh = contents(app)
    for name in ("agent.py", "template.yaml", "shared/runfeed/settings.py", "shared/runfeed/retired.py"):
        (app / name).write_text("old")

    run(*INIT, "--upgrade", app)

    kept = {"agent.py": (b"old", 0), "template.yaml": (b"old", 0)}
    assert contents(app) == fresh | kept | {"template.new.yaml": fresh["template.yaml"]}
