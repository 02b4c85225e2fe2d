"""Builds the layer and the worker for `sam build`: package.py LOGICAL_ID MACHINE FOLDER, from the project's root.

uv picks the wheels for Lambda's Python and processor, whatever this machine has.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

PYTHON = "3.13"
UV_VERSION = "0.14.0"
UV_HOME = Path(f".tools/uv-{UV_VERSION}")
LAMBDA_BYTES = 250 * 1024 * 1024
NOT_THE_AGENT = {"build", "dist", "docs", "functions", "infra", "shared", "tests", "samconfig.toml", "template.yaml"}


def build_layer(folder: Path, machine: str) -> None:
    install_runfeed(folder / "python", machine, [], [])


def build_worker(folder: Path, machine: str) -> None:
    # The models' libraries go into the worker alone.
    listed = existing("shared/requirements-worker.txt")
    install_runfeed(folder, machine, [*listed, *existing("requirements.txt")], [] if listed else ["worker"])
    add(Path("functions/worker/lambda_function.py"), folder)
    for path in sorted(Path().iterdir()):
        if path.name not in NOT_THE_AGENT and path not in sign_in_hook() and not is_left_out(path):
            add(path, folder)


def install_runfeed(folder: Path, machine: str, more: list[Path], extras: list[str]) -> None:
    # An app lists runfeed's dependencies beside its copy of the package. The repository has them in pyproject.toml.
    own = existing("shared/requirements.txt", "pyproject.toml")[:1]
    install([*own, *existing("requirements-auth.txt"), *more], extras, folder, machine)
    for path in [Path("shared/runfeed"), *sign_in_hook()]:
        add(path, folder)


def install(requirements: list[Path], extras: list[str], folder: Path, machine: str) -> None:
    for path in requirements:
        if path.suffix == ".txt" and re.search(r"(?im)^\s*runfeed(?![\w.-])", path.read_text("utf-8-sig")):
            sys.exit(f"Remove runfeed from {path}. It is built from shared/runfeed, and is not on PyPI.")
    target = ["--target", str(folder), "--python-version", PYTHON, "--python-platform", f"{machine}-manylinux_2_34"]
    files = [f"--requirements={path}" for path in requirements] + [f"--extra={name}" for name in extras]
    # Excluded, so that not even a dependency's dependency brings in somebody else's package of that name.
    options = [
        "--quiet",
        "--excludes=infra/excludes.txt",
        "--link-mode=copy",
        "--no-editable",
        "--python",
        sys.executable,
    ]
    subprocess.run([uv(), "pip", "install", *options, *target, *files], check=True)
    shutil.rmtree(folder / "bin", ignore_errors=True)


def uv() -> Path:
    program = UV_HOME / "bin/uv"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", UV_HOME], check=True)
        subprocess.run([UV_HOME / "bin/pip", "install", "--quiet", f"uv=={UV_VERSION}"], check=True)
    return program


def add(path: Path, folder: Path) -> None:
    target = folder / path.name
    if target.exists():
        sys.exit(f"Rename {path}: the package already has a {path.name}, which it would hide.")
    if path.is_dir():
        shutil.copytree(path, target, ignore=lambda at, names: [name for name in names if is_left_out(Path(at, name))])
    else:
        shutil.copy(path, target)


def is_left_out(path: Path) -> bool:
    """Hidden files such as .env, caches and virtual environments."""
    return path.name.startswith(".") or path.name in {"__pycache__", "node_modules"} or (path / "pyvenv.cfg").exists()


def sign_in_hook() -> list[Path]:
    return existing("auth.py", "auth")


def existing(*names: str) -> list[Path]:
    return [Path(name) for name in names if Path(name).exists()]


def precompile(folder: Path) -> None:
    """Lambda's disk is read-only, so without this every cold start compiles every module that it imports."""
    found = subprocess.run([uv(), "python", "find", "--no-project", PYTHON], capture_output=True, text=True)
    if found.returncode == 0:
        options = ["-qq", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(folder)]
        subprocess.run([found.stdout.strip(), "-m", "compileall", *options, folder])


def fit(folder: Path) -> None:
    if size(folder) > LAMBDA_BYTES:
        for compiled in list(folder.rglob("__pycache__")):
            shutil.rmtree(compiled)
    if size(folder) > LAMBDA_BYTES:
        sys.exit(f"The package is {size(folder) >> 20} MB unzipped, and Lambda takes {LAMBDA_BYTES >> 20} MB.")


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


if __name__ == "__main__":
    logical_id, machine, artifacts = sys.argv[1:]
    try:
        {"RunfeedLayer": build_layer, "WorkerFunction": build_worker}[logical_id](Path(artifacts), machine)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    precompile(Path(artifacts))
    fit(Path(artifacts))
