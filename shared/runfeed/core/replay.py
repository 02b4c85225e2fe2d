"""What earlier attempts of a resumable run did, as far as the log shows.

The private data on events tells who made them:

- `step`: the key of the step that emitted the event, or that a STEP_STARTED or STEP_FINISHED records.
- `n`: the place of the event among the items that the agent produced outside any step.
- `checkpoint`, on a step's records: that many of those items are in the log, with their messages closed.
"""

from collections.abc import Iterable

from runfeed.core.codec import Json
from runfeed.core.events import RESUMED, Entry, message_of, superseded_by


class Replay:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.begun: dict[str, bool] = {}  # step -> whether it is idempotent
        self.finished: dict[str, Json] = {}  # step -> its `result` or `error`
        self.progressed = False  # the last attempt that wrote finished a step
        self.makers: dict[str, Json] = {}  # message -> the private data of the event that opened it
        self._checkpoint = 0
        self._whole: set[int] = set()  # outside items that are one event, and so cannot be half logged
        self._calls: dict[str, str] = {}  # tool call -> its message
        self._results: dict[str, Entry] = {}  # tool call -> its last result, superseded or not
        for event, private in entries:
            self._observe(event, private)
        self.results: dict[str, list[Json]] = {}  # step -> the tool results that it and those within it emitted
        for result, maker in self._results.values():
            for step in _lineage(maker["step"]) if "step" in maker else ():
                self.results.setdefault(step, []).append(result)

    def _observe(self, event: Json, private: Json) -> None:
        kind = event["type"]
        if "checkpoint" in private:
            self._checkpoint = max(self._checkpoint, private["checkpoint"])
            if kind == "STEP_STARTED":
                self.begun[private["step"]] = private["idempotent"]
            else:
                self.finished[private["step"]], self.progressed = private, True
        elif message_id := message_of(event):
            self.makers.setdefault(message_id, private)
            if kind == "TOOL_CALL_START":
                self._calls[event["toolCallId"]] = message_id
            elif kind == "TOOL_CALL_RESULT":
                self._results[event["toolCallId"]] = (event, private)
        elif "n" in private:
            self._whole.add(private["n"])
        elif kind == "CUSTOM" and event["name"] == RESUMED:
            self.progressed = False
        for message_id in superseded_by(event):
            self.makers.pop(message_id, None)

    def already_logged(self, n: int) -> bool:
        return n < self._checkpoint or n in self._whole

    def superseded(self) -> list[str]:
        """The messages that this attempt will produce again. A result goes with its call."""
        gone = {message_id for message_id, maker in self.makers.items() if self._repeats(maker)}
        for call, (result, maker) in self._results.items():
            if self._calls.get(call) in gone:
                gone.add(result["messageId"])
            elif "n" in maker:
                gone.discard(result["messageId"])  # it is whole, and a second result for its call is dropped
        return [message_id for message_id in self.makers if message_id in gone]

    def _repeats(self, maker: Json) -> bool:
        if "step" in maker:
            return all(self.begun.get(step) and step not in self.finished for step in _lineage(maker["step"]))
        return bool(maker.get("n", -1) >= self._checkpoint)


def _lineage(step: str) -> list[str]:
    """The step and those around it."""
    names = step.split("/")
    return ["/".join(names[: depth + 1]) for depth in range(len(names))]
