"""A turn's events as the AI SDK's UI message stream. With the runs that answer its approvals, it is one message."""

from collections.abc import Iterator

from runfeed.core.approvals import is_approved
from runfeed.core.codec import Json
from runfeed.core.ending import Ending
from runfeed.core.records import Run
from runfeed.core.reducer import Reducer
from runfeed.http.protocols import values
from runfeed.http.protocols.requests import answer_id, approval_id

_SPANS = {"TEXT_MESSAGE": "text", "REASONING_MESSAGE": "reasoning"}
# Tools run on the server. Without this, useChat would hand each call to the page's onToolCall.
_SERVER = {"providerExecuted": True}


class Chunks:
    def __init__(self, turn: list[Run], continued: bool) -> None:
        """`continued` means that the client has the parts of all but the last run, and is given only that one."""
        self._turn = turn
        self._at = len(turn) - 1 if continued else 0
        self._calls = {values.call_of(answer["interrupt"]) for answer in turn[self._at].prompt.resume or ()}
        self._reducer = Reducer()
        self._open = 0
        self._in_step = self._step_over = False

    def start(self) -> Json:
        return {"type": "start", "messageId": answer_id(self._turn[0].id), "messageMetadata": self._metadata("running")}

    def take(self, event: Json) -> Iterator[Json]:
        family, _, phase = event["type"].rpartition("_")
        if family in _SPANS:
            yield from self._span(_SPANS[family], phase, event)
        elif family == "TOOL_CALL":
            yield from self._tool(phase, event["toolCallId"], event)
        elif event["type"] == "CUSTOM":
            yield {"type": f"data-{event['name']}", "data": values.carried(event["value"]), "transient": True}
        elif event["type"] == "RUN_STARTED":
            yield from self._answers()
        elif family == "RUN":
            yield from self._ending(Ending.of(event))

    def withdrawn(self) -> list[Json]:
        return [{"type": "abort"}, {"type": "finish", "messageMetadata": self._metadata("withdrawn")}]

    def _span(self, kind: str, phase: str, event: Json) -> Iterator[Json]:
        if phase == "CONTENT":
            yield {"type": f"{kind}-delta", "id": event["messageId"], "delta": event["delta"]}
            return
        if phase == "START":
            yield from self._step()
        self._open += 1 if phase == "START" else -1
        yield {"type": f"{kind}-{phase.lower()}", "id": event["messageId"]}
        if phase == "END":
            yield from values.source_parts(event["messageId"], event.get("metadata"))

    def _tool(self, phase: str, call: str, event: Json) -> Iterator[Json]:
        if phase != "RESULT":
            self._reducer.apply(event)
        if phase == "START":
            yield from self._step()
            self._calls.add(call)
            self._open += 1
            yield {"type": "tool-input-start", "toolCallId": call, "toolName": event["toolCallName"], **_SERVER}
        elif phase == "ARGS":
            yield {"type": "tool-input-delta", "toolCallId": call, "inputTextDelta": event["delta"]}
        elif phase == "END" and (function := self._reducer.call(call)):
            self._open -= 1
            yield _input(call, function["name"], values.parsed(function["arguments"] or "{}"))
        elif call in self._calls:
            self._step_over = True
            yield _output(call, event["content"], event.get("metadata", {}).get("error"))

    def _step(self) -> Iterator[Json]:
        """What follows a tool's result is a new step. Ending a step forgets open parts, so it waits for them."""
        if self._in_step and self._step_over and not self._open:
            self._in_step = False
            yield {"type": "finish-step"}
        if not self._in_step:
            self._in_step, self._step_over = True, False
            yield {"type": "start-step"}

    def _answers(self) -> Iterator[Json]:
        """No event closes the call that stands for an interrupt without one."""
        for answer in self._turn[self._at].prompt.resume or ():
            if "toolCallId" not in answer["interrupt"]:
                self._step_over = True
                yield _output(answer["interrupt"]["id"], "approved", None if is_approved(answer) else "denied")

    def _ending(self, ending: Ending) -> Iterator[Json]:
        run = self._turn[self._at]
        self._at += 1
        answers = self._turn[self._at].prompt.resume if self._at < len(self._turn) else None
        granted = {answer["interruptId"] for answer in answers or () if is_approved(answer)}
        for interrupt in ending.approvals:
            call = values.call_of(interrupt)
            if call not in self._calls:
                self._calls.add(call)
                yield from self._step()
                yield _input(call, interrupt["reason"], values.question(interrupt))
            # No chunk says "approved", so a replay would offer the choice again for as long as the tool runs.
            if interrupt["id"] not in granted:
                yield {
                    "type": "tool-approval-request",
                    "approvalId": approval_id(run.id, interrupt),
                    "toolCallId": call,
                }
        if answers:
            return
        if self._in_step:
            yield {"type": "finish-step"}
        metadata = self._metadata(ending.state)
        if ending.error:
            yield {"type": "message-metadata", "messageMetadata": {**metadata, "error": ending.error}}
            yield error(**ending.error)
            return
        if ending.state == "cancelled":
            yield {"type": "abort"}
        reason = {"succeeded": "stop", "interrupted": "tool-calls"}.get(ending.state, "other")
        yield {"type": "finish", "finishReason": reason, "messageMetadata": metadata}

    def _metadata(self, state: str) -> Json:
        return {"runId": self._turn[-1].id, "state": state}


def error(code: str, message: str) -> Json:
    return {"type": "error", "errorText": f"{code}: {message}"}


def _input(call: str, name: str, value: object) -> Json:
    return {"type": "tool-input-available", "toolCallId": call, "toolName": name, "input": value, **_SERVER}


def _output(call: str, content: object, failure: object) -> Json:
    if failure == "denied":
        return {"type": "tool-output-denied", "toolCallId": call}
    if failure:
        return {"type": "tool-output-error", "toolCallId": call, "errorText": values.as_text(content) or str(failure)}
    return {"type": "tool-output-available", "toolCallId": call, "output": values.parsed(content)}
