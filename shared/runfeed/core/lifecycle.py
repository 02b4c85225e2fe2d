"""The states of a run.

A run id is spent once: no state leads back to an earlier one, and a run's record lives as long as its session. A run
that changes workers stays `running`. Each write of a state is conditional on those that the table allows before it.
One transaction can make several moves, as when a prompt is claimed and promoted, or promoted and leased.
"""

from typing import Literal

State = Literal["queued", "pending", "running", "succeeded", "failed", "cancelled", "interrupted", "withdrawn"]

TRANSITIONS: dict[State, tuple[State, ...]] = {
    "queued": ("pending", "withdrawn"),
    "pending": ("running",),
    "running": ("succeeded", "failed", "cancelled", "interrupted"),
}

ACTIVE: tuple[State, ...] = ("pending", "running")
ENDED = TRANSITIONS["running"]

# How the active run was asked to end: at once by Stop or a preempting prompt, or at its next step by a steering one.
Stop = Literal["steer", "preempt", "stop"]


def sources(state: State) -> tuple[State, ...]:
    return tuple(source for source, targets in TRANSITIONS.items() if state in targets)
