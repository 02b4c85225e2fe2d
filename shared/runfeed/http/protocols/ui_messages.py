"""History as the AI SDK's UI messages: the same ids and parts as useChat builds from the streams."""

from collections.abc import Iterable

from runfeed.core.approvals import is_approved, reason_of
from runfeed.core.codec import Json
from runfeed.core.messages import is_answer, opens_turn
from runfeed.http.protocols import values
from runfeed.http.protocols.requests import CLIENT_ID, REQUEST_ID, answer_id, approval_id


def ui_messages(messages: Iterable[Json], approvals: list[Json]) -> list[Json]:
    """`approvals` are those that the last turn waits for."""
    shown: list[Json] = []
    answer = None
    for message in messages:
        if opens_turn(message):
            answer = _Answer(message["id"])
            answer.run(message)
            shown += [prompt(message), answer.message]
            continue
        if answer is None:  # the rest of a turn that is longer than the page
            answer = _Answer(message["id"])
            shown.append(answer.message)
        answer.take(message)
    if answer:
        for interrupt in approvals:
            answer.ask(interrupt)["state"] = "approval-requested"
    return shown


def client_id(message: Json) -> str:
    given = (message.get("metadata") or {}).get(CLIENT_ID)
    return given if isinstance(given, str) else str(message["id"])


def prompt(message: Json) -> Json:
    metadata = {
        key: value
        for key, value in (message.get("metadata") or {}).items()
        if key not in (CLIENT_ID, REQUEST_ID) and (key, value) not in message.get("run", {}).items()
    }
    if "url" in message:
        metadata["truncated"] = [message["url"]]
    shown = {"id": client_id(message), "role": "user", "parts": [{"type": "text", "text": message["content"]}]}
    return shown | ({"metadata": metadata} if metadata else {})


class _Answer:
    def __init__(self, run_id: str) -> None:
        self._parts: list[Json] = []
        self._metadata: Json = {"runId": run_id}
        self.message = {"id": answer_id(run_id), "role": "assistant", "parts": self._parts, "metadata": self._metadata}
        self._calls: dict[str, Json] = {}
        self._step_over = True

    def run(self, message: Json) -> None:
        ending = {key: message["run"][key] for key in ("state", "error") if key in message["run"]}
        self._metadata.update(ending, runId=message["id"])

    def take(self, message: Json) -> None:
        if "url" in message:
            self._metadata.setdefault("truncated", []).append(message["url"])
        if is_answer(message):
            self._decide(message["run"]["resume"])
            self.run(message)
        elif message["role"] == "tool":
            self._result(message["toolCallId"], message["content"], message.get("error"))
        elif message["role"] != "activity":  # which the AI SDK has no part for
            if "content" in message:
                kind = (
                    {"type": "reasoning", "id": message["id"]} if message["role"] == "reasoning" else {"type": "text"}
                )
                self._add({**kind, "text": message["content"], "state": "done"})
                self._parts += values.source_parts(message["id"], message.get("metadata"))
            for call in message.get("toolCalls", ()):
                self._call(call["id"], call["function"]["name"], values.parsed(call["function"]["arguments"] or "{}"))

    def ask(self, interrupt: Json) -> Json:
        call = values.call_of(interrupt)
        if call not in self._calls:
            self._call(call, interrupt["reason"], values.question(interrupt))
        self._calls[call]["approval"] = {"id": approval_id(self._metadata["runId"], interrupt)}
        return self._calls[call]

    def _decide(self, answers: list[Json]) -> None:
        parts = [self.ask(answer["interrupt"]) for answer in answers]
        for part, answer in zip(parts, answers, strict=True):
            part["approval"]["approved"] = is_approved(answer)
            if reason := reason_of(answer):
                part["approval"]["reason"] = reason
            if "toolCallId" not in answer["interrupt"]:
                self._result(part["toolCallId"], "approved", None if is_approved(answer) else "denied")

    def _result(self, call: str, content: object, failure: str | None) -> None:
        self._step_over = True
        part = self._calls.get(call, {})
        if failure == "denied":
            part |= {"state": "output-denied", "approval": {"id": call, **part.get("approval", {}), "approved": False}}
            return
        if not part.get("approval", {}).get("approved"):
            part.pop("approval", None)  # the AI SDK's schema has no other state for a call that was refused
        if failure:
            part |= {"state": "output-error", "errorText": values.as_text(content) or failure}
        else:
            part |= {"state": "output-available", "output": values.parsed(content)}

    def _call(self, call: str, name: str, value: object) -> None:
        part = {"type": f"tool-{name}", "toolCallId": call, "state": "input-available", "input": value}
        self._calls[call] = part | {"providerExecuted": True}
        self._add(self._calls[call])

    def _add(self, part: Json) -> None:
        self._parts += [{"type": "step-start"}, part] if self._step_over else [part]
        self._step_over = False
