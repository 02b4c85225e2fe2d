"""Appending to a run's log. The next slot is the fence: only one writer can put it."""

from functools import partial

from runfeed.core.events import lasting
from runfeed.core.records import Chunk, Slot
from runfeed.errors import OwnershipLost
from runfeed.runtime.lease import Lease
from runfeed.sessions.run_feed import slot_lines

SLOT_BYTES = 32 * 1024  # a larger batch goes to the bucket
CHUNK_BYTES = 1024 * 1024


class Writer:
    """Not thread-safe: there is one put in flight at a time."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._platform, self._scope = lease, lease.platform, lease.scope
        self.last = 0
        self.size = 0
        self.ended = False
        self.lasting: list[bytes] = []  # the lines that history and a takeover need
        self._chunks: list[Chunk] = []
        self._unsealed: list[bytes] = []
        self._unsealed_size = 0

    def catch_up(self) -> None:
        """Reads what other attempts have written since the last look."""
        for slot in self._platform.tail.slots(self._scope, self._lease.run.id, self.last + 1):
            if slot.attempt > self._lease.run.attempt:
                raise OwnershipLost
            lines = slot_lines(self._platform.objects, self._scope, slot, self.last)
            self._advance(slot, lines, b"\n".join(lines))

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
        self.size += len(data)
        self.lasting += lasting(lines)
        if slot.chunk:
            self._chunks.append(slot.chunk)
            self._unsealed, self._unsealed_size = [], 0
        else:
            self._unsealed.append(data)
            self._unsealed_size += len(data)
