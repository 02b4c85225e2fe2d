"""`runfeed init`. An app gets its own copy of the package to build from, so its build never asks an index for it."""

import argparse
import shlex
import shutil
import tomllib
from pathlib import Path

from runfeed.errors import SetupError

PACKAGE = Path(__file__).parents[1]
# The template, functions/ and infra/: at the root of a checkout, and beside the package once installed from a wheel.
STACK = PACKAGE.parents[1] if PACKAGE.parent.name == "shared" else PACKAGE.with_name("runfeed_stack")
AGENT = "agent:agent"
NO_AGENT = '  Agent:\n    Type: String\n    Default: ""\n'


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--upgrade", action="store_true", help="bring an app's copy of runfeed up to this version")


def run(arguments: argparse.Namespace) -> None:
    folder: Path = arguments.folder.expanduser()
    try:
        print(upgrade(folder) if arguments.upgrade else create(folder))
    except OSError as error:
        raise SetupError(f"cannot write {folder}: {error}") from None


def create(folder: Path) -> str:
    if folder.exists() and any(not is_tooling(path) for path in folder.iterdir()):
        raise SetupError(f"{folder} is not empty. Name a new folder, or give --upgrade if it is a runfeed app.")
    copy(STACK / "infra/scaffold", folder)
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("\n.aws-sam/\n.env\n.pytest_cache/\n.runfeed/\n.tools/\n.venv/\n__pycache__/\n")
    copy(STACK / "infra", folder / "infra", "scaffold")
    (folder / "template.yaml").write_text(template(), "utf-8")
    copy_runfeed(folder)
    return f"Wrote {folder}. Edit agent.py, and run it:\n\n  cd {shlex.quote(str(folder))}\n  runfeed dev"


def upgrade(folder: Path) -> str:
    if not (folder / "shared/requirements.txt").exists():
        raise SetupError(f"{folder} was not written by runfeed init.")
    shutil.rmtree(folder / "shared/runfeed", ignore_errors=True)
    copy_runfeed(folder)
    if (folder / "template.yaml").read_text("utf-8") == template():
        return f"Upgraded {folder}."
    (folder / "template.new.yaml").write_text(template(), "utf-8")
    return f"Upgraded {folder}. Your template.yaml differs from this version's: compare it with template.new.yaml."


def copy_runfeed(folder: Path) -> None:
    copy(PACKAGE, folder / "shared/runfeed")
    copy(STACK / "functions", folder / "functions")
    (folder / "functions/stream/run.sh").chmod(0o755)
    shutil.copyfile(STACK / "infra/package.py", folder / "infra/package.py")
    project = tomllib.loads((STACK / "pyproject.toml").read_text("utf-8"))["project"]
    lists = {"requirements": project["dependencies"], "requirements-worker": project["optional-dependencies"]["worker"]}
    for name, dependencies in lists.items():
        (folder / f"shared/{name}.txt").write_text("".join(f"{line}\n" for line in dependencies))


def template() -> str:
    return (STACK / "template.yaml").read_text("utf-8").replace(NO_AGENT, NO_AGENT.replace('""', AGENT))


def copy(source: Path, target: Path, *left_out: str) -> None:
    ignore = shutil.ignore_patterns("__pycache__", *left_out)
    shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)


def is_tooling(path: Path) -> bool:
    """What people make before they run `runfeed init .`: a repository, an editor's settings, a virtual environment."""
    return path.name.startswith(".") or (path / "pyvenv.cfg").exists()
