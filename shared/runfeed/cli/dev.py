"""`runfeed dev`."""

import argparse
import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from runfeed.errors import SetupError

AGENT_DEFAULT = re.compile(r"""^  Agent:\n(?:    .*\n)*?    Default: ["']?([\w.]+:[\w.]+)""", re.MULTILINE)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=port, default=8000, metavar="N", help="default 8000; 0 takes any free port")
    parser.add_argument("--data", type=Path, default=Path(".runfeed"), metavar="DIR", help="default .runfeed")
    parser.add_argument("--agent", metavar="MODULE:NAME", help="your agent, found in the current folder")
    parser.add_argument("--endpoint-url", type=url, metavar="URL", help="store in this emulator instead of in DIR")


def port(text: str) -> int:
    if not 0 <= (number := int(text)) <= 65535:
        raise argparse.ArgumentTypeError("a port is a number from 0 to 65535")
    return number


def url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise argparse.ArgumentTypeError("give a whole URL, such as http://127.0.0.1:4566")
    return parts.geturl().rstrip("/")


def run(arguments: argparse.Namespace) -> None:
    if not all(map(find_spec, ("moto", "httptools", "uvloop", "dotenv"))):
        raise SetupError("the dev command needs the local extra: in runfeed's checkout, pip install '.[local]'")
    read_dotenv()
    from runfeed.local.launch import launch

    if agent := arguments.agent or os.environ.get("RUNFEED_AGENT", "").strip() or apps_agent():
        os.environ["RUNFEED_AGENT"] = agent
    launch(arguments.port, arguments.data.expanduser(), arguments.endpoint_url)


def read_dotenv() -> None:
    """A variable that is already set wins."""
    from dotenv import load_dotenv

    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read .env, which must be UTF-8 text: {type(error).__name__}") from None


def apps_agent() -> str | None:
    """In an app that `runfeed init` wrote, the agent that its stack would deploy."""
    template = Path("template.yaml")
    if not (Path("shared/runfeed").is_dir() and template.is_file()):
        return None
    default = AGENT_DEFAULT.search(template.read_text("utf-8"))
    return default[1] if default else None
