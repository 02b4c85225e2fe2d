"""Appending to a run's log. The next slot is the fence: only one writer can put it."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from runfeed.core.log import for_history, is_repair
from runfeed.core.records import Chunk, Slot
from runfeed.errors import OwnershipLost
from runfeed.runtime.lease import Lease
from runfeed.sessions.run_feed import slot_lines
from runfeed.storage.writing.platform import Platform

SLOT_BYTES = 32 * 1024  # a larger batch goes to the bucket
CHUNK_BYTES = 1024 * 1024
_SLOTS_AT_ONCE = 48


class LogWriter:
    """Not thread-safe: there is one put in flight at a time."""

    def __init__(self, platform: Platform, lease: Lease) -> None:
        self._lease, self._platform, self._scope = lease, platform, lease.scope
        self.last = 0
        self.size = 0  # of what earlier attempts' agents produced
        self.ended = False
        self.for_history: dict[int, bytes] = {}
        self._chunks: list[Chunk] = []
        self._unsealed: list[bytes] = []
        self._unsealed_size = 0

    def catch_up(self) -> Iterator[list[bytes]]:
        """The lines that other attempts have written since the last look. It keeps the lease as it goes."""
        slots = self._platform.tail.slots(self._scope, self._lease.run.id, self.last + 1)
        while group := list(islice(slots, _SLOTS_AT_ONCE)):
            if group[-1].attempt > self._lease.run.attempt:
                raise OwnershipLost
            read = partial(slot_lines, self._platform.objects, self._scope)
            sealed = iter(self._platform.clock.gather(*(partial(read, s, s.first - 1) for s in group if s.chunk)))
            for slot in group:
                lines = next(sealed) if slot.chunk else read(slot, slot.first - 1)
                self._advance(slot, lines, b"\n".join(lines))
                self.size += sum(len(line) for line in lines if not is_repair(line))
                yield lines
            self._lease.keep()

    def append(self, lines: list[bytes], pace: int = 0, terminal: bool = False) -> bool:
        """False if another writer has the next slot."""
        lease, data = self._lease, b"\n".join(lines)
        last = self.last + len(lines)
        slot = Slot(
            self.last + 1, last, lease.run.attempt, lease.token, self._platform.clock.now(), pace, terminal, data
        )
        if len(data) > SLOT_BYTES or self._unsealed_size + len(data) > CHUNK_BYTES:
            chunk = self._chunk(last)
            sealed = b"\n".join([*self._unsealed, data])
            lease.persist(partial(self._platform.objects.put, self._scope, f"chunks/{chunk.name}", sealed))
            slot = slot._replace(lines=None, chunk=chunk)
        if not lease.persist(partial(self._platform.tail.put, self._scope, lease.run.id, slot)):
            return False
        self._advance(slot, lines, data)
        return True

    def sealed(self) -> tuple[list[Chunk], dict[str, bytes]]:
        """The chunks of the whole log, and the object that the last of them still needs."""
        if not self._unsealed:
            return self._chunks, {}
        chunk = self._chunk(self.last)
        return [*self._chunks, chunk], {f"chunks/{chunk.name}": b"\n".join(self._unsealed)}

    def _chunk(self, last: int) -> Chunk:
        first = self._chunks[-1].last + 1 if self._chunks else 1
        return Chunk(first, last, f"{self._lease.token}-{first}-{last}")

    def _advance(self, slot: Slot, lines: list[bytes], data: bytes) -> None:
        self.last, self.ended = slot.last, slot.terminal
        self.for_history |= for_history(lines, slot.first)
        if slot.chunk:
            self._chunks.append(slot.chunk)
            self._unsealed, self._unsealed_size = [], 0
        else:
            self._unsealed.append(data)
            self._unsealed_size += len(data)
