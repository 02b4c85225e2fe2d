"""Long sessions and long lists, written through the real session change, many turns at a time."""

from functools import partial

from runfeed.core import pages
from runfeed.core.messages import parts_of
from runfeed.core.records import Scope
from runfeed.http.auth import LOCAL_USER
from runfeed.sessions.change import change
from runfeed.storage.writing.platform import Platform

TURNS_AT_ONCE = 500
RESULT = ("station 14, wind 12 km/h from the north-west, humidity 61%; " * 60)[:3000]


def platform_of(server):
    return Platform(server.settings, server.dynamodb, server.s3, invoke=None)


def turn(number):
    """Four messages: a question, a tool call, its result of 3 KB, and an answer."""
    call = {"id": f"call-{number}", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    return [
        {
            "id": f"seed-{number}",
            "role": "user",
            "parts": parts_of(f"Question {number}?"),
            "run": {"state": "succeeded"},
        },
        {"id": f"ask-{number}", "role": "assistant", "toolCalls": [call]},
        {"id": f"result-{number}", "role": "tool", "toolCallId": call["id"], "parts": parts_of(RESULT)},
        {
            "id": f"answer-{number}",
            "role": "assistant",
            "parts": parts_of(f"Answer {number}: it is **mild** and dry in Oslo."),
        },
    ]


def seed(server, session_id, messages, user=LOCAL_USER):
    """Gives a session of a DevServer this many messages. The turns have no run records."""
    platform, turns = platform_of(server), messages // 4

    def append(draft, first):
        draft.head.title, draft.head.updated = f"{messages} messages", draft.now
        for number in range(first, min(first + TURNS_AT_ONCE, turns)):
            pages.append(draft, turn(number))

    for first in range(0, turns, TURNS_AT_ONCE):
        change(platform, Scope.of(user, session_id), partial(append, first=first))
