"""What stands behind an agent's context: its output, its steps and its notes, wired together."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from runfeed.core.codec import Json, checked_dumps, digest, dumps, loads
from runfeed.core.event_checks import checked_interrupt, invalid
from runfeed.core.replay import Replay
from runfeed.runtime import outcomes
from runfeed.runtime.lease import Lease
from runfeed.runtime.log import RunLog
from runfeed.runtime.notes import Notes
from runfeed.runtime.output import Output
from runfeed.runtime.past import Past
from runfeed.runtime.scope import current_execution
from runfeed.runtime.steps import Steps, Supervisor


class AgentRuntime:
    def __init__(
        self, supervisor: Supervisor, lease: Lease, log: RunLog, past: Past, replay: Replay, token: Callable[[], str]
    ) -> None:
        self._lease, self._past, self._token, self._resumable = lease, past, token, supervisor.resumable
        self._ids: Counter[str] = Counter()
        self.notes = Notes(past.state, replay)
        replayed = replay if supervisor.resumable else None
        self._output = Output(log, self.notes, replayed, lease.run.id, lambda: self.new_id("strings"))
        self.steps = Steps(supervisor, log, self._output, self.notes, replay)
        self.emit, self.step, self.history = self._output.emit, self.steps.run, past.newest

    @property
    def state(self) -> Json:
        self.notes.state.use(current_execution())
        return self.notes.state.value

    @state.setter
    def state(self, value: Json) -> None:
        self.notes.state.replace(value)

    async def older(self) -> list[Json]:
        return await self._past.older(self._lease)

    def new_id(self, series: str = "agent") -> str:
        """Outside its steps a resumable agent gets the same ids in every attempt, so that its messages can stand."""
        if current_execution() or not self._resumable:
            return f"msg-{self._token()}"
        self._ids[series] += 1
        return f"msg-{digest(dumps([self._lease.scope.key, self._lease.run.id, series, self._ids[series]]))}"

    def keep(self, message_id: str, data: Any) -> None:
        self.notes.keep(str(message_id), _plain(data, "what was given to keep"))

    def add_usage(self, usage: Json) -> None:
        self.notes.add(usage=outcomes.counts(usage))

    def interrupt(self, approval: Json) -> None:
        self.notes.add(interrupt=checked_interrupt(_plain(approval, "an interrupt")))


def _plain(value: Any, what: str) -> Any:
    try:
        return loads(checked_dumps(value))
    except ValueError as error:
        raise invalid(f"{what} is not JSON") from error
