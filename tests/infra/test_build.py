"""`sam build` for Lambda's processor, and what the build refuses."""

import os
import re
import sys
import zipfile

import pytest

from infra.package import size as package_size
from tests.infra.tools import attempt, run
from tests.support.servers import ROOT, tool

ELF_AARCH64 = b"\xb7\x00"


def test_the_repository_builds_for_arm64(tmp_path):
    path = {"PATH": f"{os.environ['PATH']}:{tool('lambda/bin/python').parent}"}
    run(tool("sam/bin/sam"), "build", "--build-dir", tmp_path, "--cache-dir", tmp_path / "cache", env=path)

    for package in (tmp_path / "RunfeedLayer/python", tmp_path / "WorkerFunction"):
        libraries = list(package.rglob("*.so"))
        assert len(libraries) >= 3
        assert {library.read_bytes()[18:20] for library in libraries} == {ELF_AARCH64}
        assert all(re.search(r"\.(cpython-313-aarch64-linux-gnu|abi3)\.so$", library.name) for library in libraries)
        assert (package / "runfeed/web/index.html").exists()
        assert (package / "boto3").exists()
        assert not (package / "moto").exists()
    worker, layer = tmp_path / "WorkerFunction", tmp_path / "RunfeedLayer/python"
    for library in "pydantic_ai", "openai":
        assert (worker / library).exists() and not (layer / library).exists()
    assert list(worker.glob("openai/__pycache__/*.cpython-313.pyc")), "the size that counts is the compiled one"
    assert package_size(worker) <= (250 - 90) * 1024 * 1024
    assert (tmp_path / "StreamFunction/run.sh").stat().st_mode & 0o111 == 0o111


@pytest.fixture
def app(tmp_path):
    """With no dependencies of runfeed's, which keeps its builds quick."""
    run(sys.executable, "-m", "runfeed", "init", tmp_path)
    (tmp_path / "shared/requirements.txt").write_text("")
    (tmp_path / "shared/requirements-worker.txt").write_text("")
    (tmp_path / ".tools").symlink_to(ROOT / ".tools")
    return tmp_path


def build_worker(app):
    command = [sys.executable, "infra/package.py", "WorkerFunction", "aarch64", ".aws-sam/worker"]
    return attempt(*command, cwd=app, env={"UV_OFFLINE": "1"})


@pytest.mark.parametrize("line", ["runfeed", "Runfeed[local]>=0.1  # ours", "\ufeffrunfeed==0.1.0\r"])
def test_asking_an_index_for_runfeed_is_refused(app, line):
    (app / "requirements.txt").write_text(f"{line}\n", "utf-8")
    result = build_worker(app)
    assert result.returncode == 1
    assert "Remove runfeed from requirements.txt" in result.stdout


def test_a_dependency_that_requires_runfeed_gets_the_apps_own(app):
    with zipfile.ZipFile(app / "plugin-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("plugin.py", "")
        metadata = "Metadata-Version: 2.1\nName: plugin\nVersion: 1\nRequires-Dist: runfeed\n"
        wheel.writestr("plugin-1.dist-info/METADATA", metadata)
        wheel.writestr("plugin-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("plugin-1.dist-info/RECORD", "")
    (app / "requirements.txt").write_text("./plugin-1-py3-none-any.whl\n")

    result = build_worker(app)

    assert result.returncode == 0, result.stdout
    assert [path.name for path in app.glob(".aws-sam/worker/*.dist-info")] == ["plugin-1.dist-info"]


def test_a_package_that_lambda_would_not_take_is_refused(app):
    with (app / "weights.bin").open("wb") as weights:
        weights.truncate(250 * 1024 * 1024)
    result = build_worker(app)
    assert result.returncode == 1
    assert "Lambda takes 250 MB" in result.stdout


def test_a_file_that_would_hide_a_module_is_refused(app):
    (app / "lambda_function.py").write_text("")
    result = build_worker(app)
    assert result.returncode == 1
    assert "Rename lambda_function.py" in result.stdout
