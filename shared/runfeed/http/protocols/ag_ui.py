"""The events that runfeed adds for HttpAgent. The rest are the stored ones."""

from collections.abc import Iterable

from runfeed.core.codec import Json
from runfeed.core.messages import Message, for_client, opens_turn
from runfeed.http.protocols.ui_messages import client_id


def error(code: str, message: str) -> Json:
    return {"type": "RUN_ERROR", "code": code, "message": message}


def snapshots(history: Iterable[Message], prompt: Json | None, replay: Iterable[Json]) -> list[Json]:
    """Puts a client back to where the run began, so that the replay doubles nothing.

    HttpAgent keeps the order of the messages that it has and appends the others, so a first snapshot clears the way.
    It drops reasoning only for a snapshot that has some, so the replay's first thought is included, empty.
    """
    messages: dict[str, Json] = {}
    for message in map(for_client, history):
        known_as = client_id(message) if opens_turn(message) and client_id(message) not in messages else message["id"]
        messages[known_as] = {**message, "id": known_as}
    if prompt:
        known_as = prompt["id"] if client_id(prompt) in messages else client_id(prompt)
        messages[known_as] = {"id": known_as, "role": "user", "content": prompt["content"]}
    thought = next((event["messageId"] for event in replay if event["type"] == "REASONING_MESSAGE_START"), None)
    whole = [*messages.values(), *([{"id": thought, "role": "reasoning", "content": ""}] if thought else [])]
    cleared = next((whole[: index + 1] for index, message in enumerate(whole) if message["role"] == "reasoning"), [])
    return [{"type": "MESSAGES_SNAPSHOT", "messages": part} for part in (cleared, whole)]
