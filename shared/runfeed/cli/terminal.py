"""What `chat`, `tail` and `inspect` share: reaching the server, and showing other people's text safely."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from runfeed.client import DEFAULT_URL, Client
from runfeed.core.codec import Json, dumps
from runfeed.core.events import RESUMED, sources_in, superseded_by
from runfeed.core.reducer import Reducer
from runfeed.errors import ApiError, SetupError

# What a terminal would obey and not show: control characters but tab and newline, and overrides of text direction.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_CHARACTERS = 200


def add_url(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("RUNFEED_URL", "").strip() or DEFAULT_URL
    parser.add_argument("--url", default=default, help=f"the API's base; default RUNFEED_URL, or {DEFAULT_URL}")
    parser.epilog = "A bearer token is read from RUNFEED_TOKEN."


@contextmanager
def connect(url: str) -> Iterator[Client]:
    token = os.environ.get("RUNFEED_TOKEN", "").strip()
    try:
        with Client(url, token, retry_seconds=0) as impatient:
            impatient.health()  # a wrong address is reported at once, and only a later outage is waited out
        with Client(url, token) as client:
            yield client
    except ApiError as error:
        raise SetupError(safe(str(error)) + " Set RUNFEED_TOKEN." * (error.code == "unauthorized")) from None
    except httpx.TransportError as error:
        raise SetupError(f"the server does not answer ({error}). Start `runfeed dev`, or give --url.") from None
    except (ValueError, httpx.InvalidURL) as error:
        raise SetupError(safe(str(error))) from None
    except BrokenPipeError:  # as after `| head`; Python would otherwise complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def write(text: str) -> None:
    sys.stdout.buffer.write(safe(text).encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


def write_json(value: object) -> None:
    write(dumps(value).decode().replace("\x7f", "\\u007f") + "\n")


def brief(value: object, most: int | None = _LINE_CHARACTERS) -> str:
    """On one line, so that it cannot pass for the lines around it."""
    text = (value if isinstance(value, str) else dumps(value).decode()).replace("\n", "\\n")
    return text if most is None or len(text) <= most else f"{text[:most]}... ({len(text)} characters)"


class Printer:
    """Shows events as a conversation: the answer's text as it comes, and a line in brackets for all else."""

    def __init__(self) -> None:
        self._reducer = Reducer()
        self._mid_line = False

    def show(self, event: Json) -> None:
        if event["type"] == "RUN_STARTED":
            self._reducer = Reducer()
        self._reducer.apply(event)
        match event["type"]:
            case "TEXT_MESSAGE_CONTENT":
                write(event["delta"])
                self._mid_line = not event["delta"].endswith("\n")
            case "TEXT_MESSAGE_END":
                self.end_line()
                for number, source in enumerate(sources_in(event.get("metadata")), 1):
                    self.note(f"source {number}: {brief(' '.join(source.values()), None)}")
            case "TOOL_CALL_END" if call := self._reducer.call(event["toolCallId"]):
                self.note(f"tool: {call['name']} {call['arguments']}")
            case "SUBAGENT_STARTED":
                self.note(f"sub-agent: {event['name']}")
            case "SUBAGENT_FINISHED" | "SUBAGENT_ERROR":
                self.note(
                    f"the sub-agent failed: {event['message']}" if "message" in event else "the sub-agent is done"
                )
            case "TOOL_CALL_RESULT":
                self.note(f"{event.get('metadata', {}).get('error') or 'result'}: {brief(event['content'], None)}")
            case "CUSTOM" if event["name"] == RESUMED:
                self.note(f"a new worker took over: attempt {event['value']['attempt']}")
            case "CUSTOM" if superseded_by(event):
                self.note("the unfinished output above is superseded")
            case "RUN_ERROR":
                self.note(f"failed, {event['code']}: {event['message']}")
            case "RUN_FINISHED" if event["outcome"]["type"] != "success":
                self.note("stopped" if event["outcome"]["type"] == "cancelled" else "waiting for approval")

    def note(self, text: str) -> None:
        self.end_line()
        write(f"[{brief(text)}]\n")

    def end_line(self) -> None:
        if self._mid_line:
            write("\n")
        self._mid_line = False
