"""Lines that wait for their write. Adjacent deltas of one span merge here, before they are numbered."""

from runfeed.core.events import DELTAS
from runfeed.core.log import Record, to_line

MERGED_CHARACTERS = 64 * 1024


class FlushBuffer:
    def __init__(self) -> None:
        self.size = 0  # in bytes, but for the deltas that are still merging, which count in characters
        self._lines: list[bytes] = []
        self._span: tuple[str, str] | None = None
        self._record: Record | None = None
        self._deltas: list[str] = []
        self._merged = 0

    def add(self, line: bytes) -> None:
        if self._span:
            self._end_merge()
        self._lines.append(line)
        self.size += len(line)

    def add_delta(self, span: tuple[str, str], delta: str, record: Record | None = None) -> None:
        """`span` is the event's type and the id of the message or tool call. Deltas of two origins stay apart."""
        if span != self._span or record is not self._record or self._merged > MERGED_CHARACTERS:
            self._end_merge()
            self._span, self._record = span, record
        self._deltas.append(delta)
        self._merged += len(delta)
        self.size += len(delta)

    def drain(self) -> list[bytes]:
        self._end_merge()
        lines, self._lines, self.size = self._lines, [], 0
        return lines

    def _end_merge(self) -> None:
        if self._span:
            kind, span_id = self._span
            line = to_line({"type": kind, DELTAS[kind][0]: span_id, "delta": "".join(self._deltas)}, self._record)
            self._lines.append(line)
            self.size += len(line) - self._merged
            self._span, self._deltas, self._merged = None, [], 0
