"""`runfeed chat`."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from uuid import uuid4

from runfeed import shapes
from runfeed.cli import terminal
from runfeed.client import Client
from runfeed.core.codec import loads
from runfeed.errors import ApiError

_YES, _NO = ("y", "yes"), ("", "n", "no")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", type=str.strip, help="a session to carry on; default a new one")
    terminal.add_url(parser)


def run(arguments: argparse.Namespace) -> int:
    if sys.stdin.isatty():
        with suppress(ImportError):  # Windows edits lines without it
            import_module("readline")
    with terminal.connect(arguments.url) as client:
        chat = _Chat(client, arguments.session or f"chat-{uuid4().hex[:12]}")
        with suppress(EOFError):
            chat.converse()
        return int(chat.failed)
    return 0


class _Chat:
    def __init__(self, client: Client, session: str) -> None:
        self._client, self._session = client, session
        self._printer = terminal.Printer()
        self.failed = False  # the last turn did

    def converse(self) -> None:
        now = self._state()
        print(f"Session {self._session}. Ctrl-C stops a run, and Ctrl-D leaves.", file=sys.stderr)
        if now and (active := now["activeRun"]):
            self._printer.note(f"running: {active['text']}")
            self._turn(lambda id: None, active["id"])
        while True:
            now = self._state()
            if now and now["approvals"]:
                decisions = {approval["id"]: self._decide(approval, now) for approval in now["approvals"]}
                self._turn(partial(self._client.answer, self._session, decisions), uuid4().hex)
            elif (text := input("> " if sys.stdin.isatty() else "")).strip():
                self._turn(partial(self._client.send, self._session, text), uuid4().hex)

    def _state(self) -> shapes.Session | None:
        try:
            return self._client.session(self._session)
        except ApiError as error:
            if error.code == "not_found":
                return None
            raise

    def _turn(self, start: Callable[..., object], run_id: str) -> None:
        """The first Ctrl-C asks for Stop and shows the run to its end. A second one leaves."""
        seen = 0

        def show() -> None:
            nonlocal seen
            for _, number, event in self._client.events(self._session, run_id, seen):
                seen, self.failed = number, event["type"] == "RUN_ERROR"
                self._printer.show(event)

        try:
            try:
                start(id=run_id)
                show()
            except KeyboardInterrupt:
                self._client.cancel(self._session, run_id)
                show()
        except ApiError as error:
            if error.status in (401, 403):
                raise
            self.failed = True
            self._printer.note(str(error))

    def _decide(self, approval: shapes.Approval, session: shapes.Session) -> bool:
        """Shows the call with nothing cut short, since that is what the user agrees to."""
        for message in reversed(session["messages"]):
            if any(call["id"] == approval.get("toolCallId") for call in message.get("toolCalls", ())):
                whole = loads(self._client.whole(message, as_json=True)) if "url" in message else {}
                calls = whole.get("toolCalls", message["toolCalls"])
                function = next(call["function"] for call in calls if call["id"] == approval["toolCallId"])
                terminal.write(terminal.brief(f"{function['name']} {function['arguments']}", None) + "\n")
                break
        question = terminal.safe(terminal.brief(approval.get("message", approval["reason"]), None))
        while (reply := input(f"{question} [y/N] ").strip().lower()) not in _YES + _NO:
            question = "Answer y or n."
        if not sys.stdin.isatty():
            print(reply, flush=True)
        return reply in _YES
