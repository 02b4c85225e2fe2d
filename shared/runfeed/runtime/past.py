"""What a run starts from: its prompt, the session's history and the agent's state."""

import asyncio
from contextlib import suppress
from functools import partial

from runfeed.core.codec import Json, dumps, loads
from runfeed.core.messages import Message, for_agent
from runfeed.core.records import Scope
from runfeed.runtime.lease import Lease
from runfeed.sessions import history, lookup, turns
from runfeed.storage.failures import Missing
from runfeed.storage.reading.platform import Reader


class Past:
    def __init__(self, platform: Reader, scope: Scope, snapshot_hint: str | None) -> None:
        """Messages and state do not change while a run is active, so any snapshot since its start will do."""
        self._platform, self._scope = platform, scope
        snapshot = None
        if snapshot_hint is not None:
            with suppress(Missing):
                snapshot = platform.objects.snapshot(scope, snapshot_hint)
        self._snapshot = snapshot or lookup.read(platform, scope).snapshot
        self._newest, self._oldest_given = history.window(platform, scope, self._snapshot, self._snapshot.end)
        self.state = self._snapshot.state

    def newest(self) -> list[Json]:
        return _for_agent(self._newest)

    async def older(self, lease: Lease) -> list[Json]:
        read = partial(history.window, self._platform, self._scope, self._snapshot, self._oldest_given)
        messages, self._oldest_given = await asyncio.to_thread(lease.persist, read)
        return _for_agent(messages)


def prompt_of(platform: Reader, lease: Lease) -> tuple[str, Json]:
    """The text and metadata. A run that answers approvals has its turn's metadata under its own."""
    text = lookup.whole_text(platform, lease.scope, lease.run.prompt)
    runs = turns.runs_up_to(platform, lease.scope, lease.run)
    return text, loads(dumps({key: value for run in runs for key, value in (run.prompt.metadata or {}).items()}))


def _for_agent(messages: list[Message]) -> list[Json]:
    """Copies, since the originals are shared with the cache."""
    return list(loads(dumps([for_agent(message) for message in messages])))
