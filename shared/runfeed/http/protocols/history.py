"""A session's history as useChat's initial messages. It only reads."""

from collections.abc import Callable
from functools import partial

from starlette.responses import Response

from runfeed.core import views
from runfeed.core.codec import Json
from runfeed.core.ending import prompt_message
from runfeed.core.messages import opens_turn
from runfeed.core.records import Scope
from runfeed.http.calls import Call, json_reply
from runfeed.http.protocols.ui_messages import prompt, ui_messages
from runfeed.sessions import history, lookup
from runfeed.storage.reading.platform import Reader

_MOST_PAGES = 2  # extra pages read to reach the start of a turn; more might not fit in a Lambda response


def get_ui_messages(call: Call[Reader]) -> Response:
    platform, scope = call.platform, call.scope
    if before := call.query("before"):
        messages, cursor = _whole_turns(platform, scope, partial(history.older, platform, scope, before))
        return json_reply({"messages": ui_messages(messages, []), "olderCursor": cursor, "activeRunId": None})
    head = lookup.refuse_deleted(platform.sessions.head(scope))
    if head.title is None:  # useChat also asks for the history of a chat that has not begun
        return json_reply({"messages": [], "olderCursor": None, "activeRunId": None})
    head, snapshot = lookup.read(platform, scope, head)
    messages, cursor = _whole_turns(platform, scope, partial(history.newest, platform, scope, head, snapshot))
    shown = ui_messages(messages, snapshot.approvals)
    if head.active:
        # The active turn's answer comes whole from the stream, the parts from before an approval included.
        run = lookup.existing_run(platform, scope, head.active)
        shown = shown[:-1] if run.prompt.resume else [*shown, prompt(views.message(scope, prompt_message(run)))]
    return json_reply({"messages": shown, "olderCursor": cursor, "activeRunId": head.active})


def _whole_turns(platform: Reader, scope: Scope, fetch: Callable[[int | None], Json]) -> tuple[list[Json], str | None]:
    """A page that begins with a prompt, since a turn's answer is one UI message."""
    later: list[Json] = []
    for _ in range(_MOST_PAGES + 1):
        page = fetch(None)
        first = next((index for index, message in enumerate(page["messages"]) if opens_turn(message)), None)
        if first:
            page = fetch(len(page["messages"]) - first)
        later, cursor = page["messages"] + later, page["page"]["olderCursor"]
        if first is not None or cursor is None:
            break
        fetch = partial(history.older, platform, scope, cursor)
    return later, cursor
