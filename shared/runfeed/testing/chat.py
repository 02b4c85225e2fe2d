"""A test's side of one session."""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self
from uuid import uuid4

from runfeed import shapes
from runfeed.core.codec import Json
from runfeed.core.records import Scope
from runfeed.core.reducer import Reducer
from runfeed.http.auth import LOCAL_USER
from runfeed.runtime.context import Agent
from runfeed.sessions import lookup
from runfeed.settings import Settings
from runfeed.testing.kills import Kill
from runfeed.testing.model import ScriptedModel
from runfeed.testing.stack import Stack
from runfeed.testing.turn import Turn, tool_calls

Kills = Kill | Iterable[Kill]


class Chat:
    """A session with an agent, on empty storage. Each call that starts a run returns when that run has ended."""

    def __init__(
        self,
        agent: Agent,
        *,
        model: ScriptedModel | None = None,
        user: str = LOCAL_USER,
        session: str | None = None,
        settings: Mapping[str, Any] | None = None,
        raise_exceptions: bool = True,
        timeout: float | None = 60,
    ) -> None:
        if unknown := sorted(set(settings or ()) - set(Settings.model_fields)):
            raise ValueError(f"there is no setting {unknown[0]!r}")
        self.model = model
        self.kill: Kill | None = None  # what `kill_at_every_step` is trying
        self._raise_exceptions = raise_exceptions
        self._stack = Stack(agent, model, Settings.model_validate(settings or {}), timeout)
        self._open(user, session)

    def other(self, *, user: str | None = None, session: str | None = None) -> Self:
        """Another session on the same storage, with the same agent and model. By default a new one of this user."""
        other = copy.copy(self)
        other._open(self.user if user is None else user, session)
        return other

    def send(
        self, text: str, *, metadata: Json | None = None, replaces: Turn | str | None = None, kill: Kills = ()
    ) -> Turn:
        __tracebackhide__ = True
        replaced = replaces.id if isinstance(replaces, Turn) else replaces
        return self._turn(partial(self._client.send, self.session, text, metadata=metadata, replaces=replaced), kill)

    def approve(self, *, kill: Kills = ()) -> Turn:
        """Approves all that is pending."""
        __tracebackhide__ = True
        return self.answer(dict.fromkeys(self._pending(), True), kill=kill)

    def deny(self, reason: str | None = None, *, kill: Kills = ()) -> Turn:
        """Denies all that is pending."""
        __tracebackhide__ = True
        pending = self._pending()
        reasons = dict.fromkeys(pending, reason) if reason else None
        return self.answer(dict.fromkeys(pending, False), reasons=reasons, kill=kill)

    def answer(
        self, decisions: Mapping[str, bool], *, reasons: Mapping[str, str] | None = None, kill: Kills = ()
    ) -> Turn:
        """Answers each pending approval, by its id."""
        __tracebackhide__ = True
        return self._turn(partial(self._client.answer, self.session, decisions, reasons=reasons), kill)

    @property
    def state(self) -> Json:
        """The agent's `ctx.state`, as it is stored."""
        return copy.deepcopy(lookup.read(self._stack.reader, self._scope).snapshot.state) if self._exists() else {}

    @property
    def messages(self) -> list[shapes.Message]:
        """The whole history, oldest first."""
        return self._client.export(self.session) if self._exists() else []

    @property
    def approvals(self) -> list[shapes.Approval]:
        return self._client.session(self.session)["approvals"] if self._exists() else []

    def _open(self, user: str, session: str | None) -> None:
        self.user, self.session = user, uuid4().hex if session is None else session
        self._scope, self._client = Scope.of(user, self.session), self._stack.api.client(user)

    def _exists(self) -> bool:
        return self._stack.reader.sessions.head(self._scope).title is not None

    def _pending(self) -> list[str]:
        __tracebackhide__ = True
        if not (approvals := self.approvals):
            raise AssertionError("No approval is pending.")
        return [approval["id"] for approval in approvals]

    def _turn(self, start: Callable[[], shapes.Run], kill: Kills) -> Turn:
        __tracebackhide__ = True
        kills = [kill] if isinstance(kill, Kill) else list(kill)
        if not all(isinstance(each, Kill) for each in kills):
            raise TypeError(f"kill takes a Kill, or a list of them, and not {kill!r}")
        with self._stack.one_turn_at_a_time:
            run_id = start()["id"]
            plan, exceptions = self._stack.work(kills)
        if exceptions and self._raise_exceptions:
            raise exceptions[0]
        plan.check_all_happened()
        return self._read_turn(run_id, plan.steps, exceptions)

    def _read_turn(self, run_id: str, steps: list[str], exceptions: list[BaseException]) -> Turn:
        run, history = self._client.run(self.session, run_id), self.messages
        if "lastSeq" not in run:
            raise AssertionError(f"The run is {run['state']}, and no worker is left to end it.")
        events = [event.data for event in self._client.events(self.session, run_id)]
        prompt = [message["id"] for message in history].index(run_id)
        earlier, own = history[:prompt], history[prompt + 1 :]
        return Turn(
            id=run_id,
            state=run["state"],
            error=run.get("error"),
            text=Reducer(events).answer(),
            messages=own,
            tool_calls=tool_calls(earlier, own),
            events=events,
            steps=steps,
            attempts=run["attempt"],
            usage=run.get("usage", {}),
            approvals=self.approvals,
            exceptions=exceptions,
        )
