"""Turns stored AG-UI messages into a conversation that a strict provider accepts, whatever happened in it.

The result begins with the user. No text is blank or holds a lone surrogate. Each call has a unique id, a legal name,
an object for arguments and exactly one result. A user's message follows only an assistant's plain answer, and an
assistant's message follows only the user or tool results.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from runfeed.core.approvals import DENIED
from runfeed.core.codec import Json
from runfeed.core.spans import INCOMPLETE
from runfeed.models.arguments import json_object
from runfeed.models.base import Call, Message
from runfeed.models.text import well_formed

NO_ANSWER = Message("assistant", "(This turn ended without an answer.)")
EXPLANATIONS = {"incomplete": INCOMPLETE, "denied": DENIED}


def transcript(stored: Sequence[Json], model: str) -> list[Message]:
    """`model` is the one that will read it. What another model asked to have sent back is left out."""
    messages: list[Message] = []
    for message in spoken(stored, model):
        last = messages[-1] if messages else None
        if message.role == "user":
            if last and (last.role == "user" or last.calls):
                messages.append(NO_ANSWER)
            messages.append(message)
        elif last and last.role == "assistant" and not last.calls:
            messages[-1] = replace(message, text=f"{last.text}\n\n{message.text}".strip())
        elif last:
            messages.append(message)
    return messages


def spoken(stored: Sequence[Json], model: str) -> Iterator[Message]:
    stored = [message for message in stored if "subagentRunId" not in message]  # which this model did not say
    results = results_by_call(stored)
    used: set[str] = set()
    for position, message in enumerate(stored):
        text = text_of(message.get("content"))
        if message.get("role") == "user":
            yield Message("user", text or "(empty message)", stored_id=message.get("id", ""))
        elif message.get("role") == "assistant":
            private = message.get("private")
            kept = private if isinstance(private, dict) and private.get("model") == model else {}
            calls = tuple(
                past_call(call, results.get((position, call["id"])), kept.get("calls", {}).get(call["id"], {}), used)
                for call in message.get("toolCalls") or ()
            )
            if text or calls:
                echo = well_formed_json(kept.get("echo", {})) if calls else {}
                yield Message("assistant", text, calls, echo, kept.get("signedPrefix"))


def results_by_call(stored: Sequence[Json]) -> dict[tuple[int, str], Json]:
    """A result answers the latest call with its id, however far back: an approved call's comes a turn later."""
    made_at: dict[str, int] = {}
    results: dict[tuple[int, str], Json] = {}
    for position, message in enumerate(stored):
        made_at.update((call["id"], position) for call in message.get("toolCalls") or ())
        if message.get("role") == "tool" and (id := message.get("toolCallId", "")) in made_at:
            results.setdefault((made_at[id], id), message)
    return results


def past_call(call: Json, result: Json | None, kept: Json, used: set[str]) -> Call:
    function = call.get("function", {})
    error = result.get("error") if result else "incomplete"
    text = text_of(result.get("content")) if result else ""
    if error:
        text = f"Error: {text or EXPLANATIONS.get(str(error)) or text_of(error)}"
    return Call(
        id=wire_id(kept.get("id", ""), call["id"], used),
        name=re.sub(r"[^A-Za-z0-9_-]", "_", function.get("name") or "unnamed")[:64],
        arguments=json_object(function.get("arguments") or "") or "{}",
        result=text or "(no output)",
        failed=bool(error),
        echo=well_formed_json({name: value for name, value in kept.items() if name != "id"}),
        stored_id=call["id"],
    )


def wire_id(given: str, own: str, used: set[str]) -> str:
    """The provider's id if it is usable, else nine letters and digits, which the strictest providers ask for."""
    id = given if re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", given) else ""
    while not id or id in used:
        id = hashlib.sha256(ascii((own, id)).encode()).hexdigest()[:9]
    used.add(id)
    return id


def text_of(content: Any) -> str:
    """The words of a message, or "" if it is blank."""
    if isinstance(content, list):
        content = "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    text = "" if content is None else str(content)
    return well_formed(text) if text.strip() else ""


def well_formed_json(value: Json) -> Json:
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False))) if value else {}
