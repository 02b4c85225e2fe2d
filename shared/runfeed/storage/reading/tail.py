"""Reading the tail table: the slots of live runs."""

from collections.abc import Iterator

from runfeed.core.codec import Json
from runfeed.core.records import Chunk, Scope, Slot
from runfeed.storage.reading.table import TableReader
from runfeed.storage.table import from_item

_LAST = 10**10 - 1


class TailReader(TableReader):
    def slot(self, scope: Scope, run_id: str, first: int, consistent: bool) -> Slot | None:
        item = self.get(scope.key, slot_key(run_id, first), consistent)
        return _slot(item) if item else None

    def slots(self, scope: Scope, run_id: str, first: int) -> Iterator[Slot]:
        """The slot that begins at `first` and those after it, up to the end of the log or a gap."""
        for slot in self._between(scope, run_id, first, _LAST):
            if slot.first != first:
                return
            yield slot
            first = slot.last + 1

    def latest(self, scope: Scope, run_id: str, number: int) -> Slot | None:
        """The last slot that begins at or before this event."""
        return next(self._between(scope, run_id, 1, number, ScanIndexForward=False, Limit=1), None)

    def _between(self, scope: Scope, run_id: str, low: int, high: int, **options: object) -> Iterator[Slot]:
        values = {":pk": scope.key, ":low": slot_key(run_id, low), ":high": slot_key(run_id, high)}
        return map(_slot, self.query("pk = :pk AND sk BETWEEN :low AND :high", values, ConsistentRead=True, **options))


def slot_key(run_id: str, first: int) -> str:
    return f"{run_id}/{first:010d}"


def _slot(item: Json) -> Slot:
    fields = from_item({name: value for name, value in item.items() if name in Slot._fields and name != "lines"})
    if "chunk" in fields:
        return Slot(**{**fields, "chunk": Chunk(*fields["chunk"])})
    return Slot(**fields, lines=item["lines"]["B"])
