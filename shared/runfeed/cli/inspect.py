"""`runfeed inspect`."""

import argparse
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from runfeed import shapes
from runfeed.cli import terminal
from runfeed.cli.terminal import brief
from runfeed.client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", type=str.strip, help="without one, lists the sessions")
    parser.add_argument("run", nargs="?", type=str.strip, help="shows this run and its numbered events")
    parser.add_argument("--limit", type=positive, default=50, metavar="N", help="sessions or messages; default 50")
    parser.add_argument("--json", action="store_true", help="the same as JSON")
    terminal.add_url(parser)


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("give a number above 0")
    return number


def run(arguments: argparse.Namespace) -> None:
    with terminal.connect(arguments.url) as client:
        value: object
        if arguments.run:
            value, lines = _run(client, arguments.session, arguments.run)
        elif arguments.session:
            value = session = client.session(arguments.session)
            del session["messages"][: -arguments.limit]
            lines = list(_session(session))
        else:
            value = sessions = list(islice(client.sessions(), arguments.limit))
            lines = [_summary(session) for session in sessions] or ["There are no sessions."]
        if arguments.json:
            terminal.write_json(value)
        else:
            terminal.write("".join(f"{line}\n" for line in lines))


def _summary(session: shapes.SessionSummary) -> str:
    updated = datetime.fromtimestamp(session["updatedAt"] / 1000, UTC)
    return f"{updated:%Y-%m-%d %H:%M:%SZ}  {session['id']}  {brief(session['title'])}"


def _session(session: shapes.Session) -> Iterator[str]:
    shown, count = len(session["messages"]), session["page"]["messageCount"]
    yield f"session {session['id']}, version {session['version']}, the last {shown} of {count} messages"
    for message in session["messages"]:
        state = message["run"]["state"] if "run" in message else None
        label = f"run {message['id']} ({state})" if state else f"  {message['role']}"
        if "error" in message:
            label += f" ({message['error']})"
        yield brief(f"{label}: {brief(message.get('content', ''))}", None)
        for call in message.get("toolCalls", ()):
            yield "    calls " + brief(f"{call['function']['name']} {call['function']['arguments']}")
    if active := session["activeRun"]:
        yield f"active {active['id']}: {brief(active['text'])}"
    for approval in session["approvals"]:
        yield "approval " + brief(f"{approval['id']}: {approval.get('message', approval['reason'])}")
    for item in session["queue"]:
        yield f"{'held' if item['held'] else 'queued'} {item['id']}: {brief(item['text'])}"


def _run(client: Client, session: str, run_id: str) -> tuple[object, list[str]]:
    run = client.run(session, run_id)
    lines = [f"{name}: {brief(value)}" for name, value in run.items()]
    events = list(client.events(session, run_id)) if "lastSeq" in run else []
    for _, seq, event in events:
        details = {name: value for name, value in event.items() if name != "type"}
        lines.append(f"{seq:>5}  {event['type']}  {brief(details)}")
    if run["state"] in ("queued", "pending", "running"):
        lines.append(f"It has not ended. To watch it: runfeed tail {session} {run_id}")
    return {**run, "events": [event.data for event in events]}, lines
