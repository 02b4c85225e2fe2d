"""The right to work on a run, for a time."""

from collections.abc import Callable
from typing import Self, TypeVar

from runfeed.core import lifecycle
from runfeed.core.lifecycle import LeaseMove
from runfeed.core.records import Run, Scope
from runfeed.core.states import Stop
from runfeed.errors import OwnershipLost
from runfeed.logs import logger
from runfeed.sessions.recovery import hand_over
from runfeed.storage.failures import UNAVAILABLE
from runfeed.storage.writing.platform import Platform

T = TypeVar("T")


class Lease:
    def __init__(self, platform: Platform, scope: Scope, run: Run, token: str) -> None:
        self._platform, self.scope, self.run, self.token = platform, scope, run, token
        self.progressed = False  # a step has finished under this lease
        self._until = run.due or 0
        self._tries = run.tries

    @classmethod
    def take(cls, platform: Platform, scope: Scope, run_id: str) -> Self | None:
        """Takes a run that nobody holds."""
        return cls._acquire(platform, scope, run_id, lifecycle.take(platform.clock.token(), platform.lease_end()))

    @classmethod
    def seize(cls, platform: Platform, scope: Scope, run: Run) -> Self | None:
        """Takes a run from whoever holds it, in order to end it."""
        return cls._acquire(platform, scope, run.id, lifecycle.seize(run, platform.clock.token(), platform.lease_end()))

    @classmethod
    def _acquire(cls, platform: Platform, scope: Scope, run_id: str, move: LeaseMove) -> Self | None:
        token, run = move.fields["holder"], platform.sessions.begin_attempt(scope, run_id, move.expect, **move.fields)
        run = run or platform.sessions.run(scope, run_id)  # the update may have failed against itself
        return cls(platform, scope, run, token) if run and run.holder == token else None

    def keep(self) -> None:
        """Renews the lease if a third of it has passed."""
        if self._left() < 2 / 3 or (self.progressed and self._tries):
            self._renew()

    def look(self) -> Stop | None:
        """Keeps the lease, and tells whether the run was asked to stop."""
        self.keep()
        return self._held_run().stop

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
        if not lifecycle.is_hopeless(run, self._platform.clock.now()):
            move = lifecycle.release(self.token, self._platform.lease_end(), run.tries)
            hand_over(self._platform, self.scope, run.id, move)

    def persist(self, call: Callable[[], T]) -> T:
        """Rides out an outage of up to a lease. After that, the run is better left to another worker."""
        for _ in self._platform.clock.tries(self._platform.settings.lease_seconds):
            try:
                return call()
            except UNAVAILABLE as error:
                logger.warning("Storage failed; trying again", run=self.run.id, error=str(error))
        raise OwnershipLost

    def _left(self) -> float:
        return (self._until - self._platform.clock.now()) / 1000 / self._platform.settings.lease_seconds

    def _renew(self) -> None:
        until, tries = self._platform.lease_end(), 0 if self.progressed else self._tries
        move = lifecycle.renew(self.token, until, tries)
        if not self._platform.sessions.update_run(self.scope, self.run.id, move.expect, **move.fields):
            run = self._held_run()  # another renewal, by this worker or its watchdog, has gone further
            until, tries = run.due or 0, run.tries
        self._until, self._tries = until, tries

    def _held_run(self) -> Run:
        run = self._platform.sessions.run(self.scope, self.run.id)
        if run is None or run.holder != self.token:
            raise OwnershipLost
        return run
