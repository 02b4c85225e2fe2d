"""The right to work on a run, for a time."""

from collections.abc import Callable
from typing import Self, TypeVar

from runfeed.core.lifecycle import ACTIVE, Stop
from runfeed.core.records import Run, Scope
from runfeed.errors import OwnershipLost
from runfeed.logs import logger
from runfeed.sessions.recovery import hand_over, is_hopeless
from runfeed.storage.failures import UNAVAILABLE
from runfeed.storage.writing.platform import Platform

T = TypeVar("T")


class Lease:
    def __init__(self, platform: Platform, scope: Scope, run: Run, token: str) -> None:
        self.platform, self.scope, self.run, self.token = platform, scope, run, token
        self.progressed = False  # a step has finished under this lease
        self._until = run.due or 0
        self._tries = run.tries

    @classmethod
    def take(cls, platform: Platform, scope: Scope, run_id: str, overdue_at: int | None = None) -> Self | None:
        """Takes a run that nobody holds or, given `overdue_at`, one that is still due at that time."""
        token, until = platform.clock.token(), platform.lease_end()
        expect = {"state": ACTIVE, "due": overdue_at} if overdue_at else {"state": ACTIVE, "holder": None}
        run = platform.sessions.begin_attempt(scope, run_id, expect, state="running", holder=token, due=until)
        run = run or platform.sessions.run(scope, run_id)  # the update may have failed against itself
        return cls(platform, scope, run, token) if run and run.holder == token else None

    def look(self) -> Stop | None:
        """Renews the lease if a third of it has passed, and tells whether the run was asked to stop."""
        if self._left() < 2 / 3 or (self.progressed and self._tries):
            self._renew()
        run = self.platform.sessions.run(self.scope, self.run.id)
        if run is None or run.holder != self.token:
            raise OwnershipLost
        return run.stop

    def confirm(self) -> None:
        """Call between logging an intent and acting on it.

        The fence does not hold once the slots are deleted, but no run is handed over while its lease lasts.
        """
        if self._left() < 1 / 3:
            self.persist(self._renew)

    def credit(self) -> None:
        """The worker before this one finished a step, and may have died before it could say so."""
        if self._tries > 1:
            self._tries = 1
            self.persist(self._renew)

    def release(self) -> None:
        """Hands the run to a successor, or leaves it for the sweeper to end."""
        run = self.run.model_copy(update={"tries": 0 if self.progressed else self._tries})
        if not is_hopeless(run, self.platform.clock.now()):
            hand_over(self.platform, self.scope, run.id, {"holder": self.token}, run.tries)

    def persist(self, call: Callable[[], T]) -> T:
        """Rides out an outage of up to a lease. After that, the run is better left to another worker."""
        for _ in self.platform.clock.tries(self.platform.settings.lease_seconds):
            try:
                return call()
            except UNAVAILABLE as error:
                logger.warning("Storage failed; trying again", run=self.run.id, error=str(error))
        raise OwnershipLost

    def _left(self) -> float:
        return (self._until - self.platform.clock.now()) / 1000 / self.platform.settings.lease_seconds

    def _renew(self) -> None:
        until, tries = self.platform.lease_end(), 0 if self.progressed else self._tries
        if not self.platform.sessions.update_run(
            self.scope, self.run.id, {"holder": self.token}, due=until, tries=tries
        ):
            raise OwnershipLost
        self._until, self._tries = until, tries
