"""The points in a turn at which its worker can be killed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

When = Literal["before", "unrecorded", "after"]


@dataclass(frozen=True)
class Kill:
    """`step` is a step's name, or a tool's under `ChatAgent`. `occurrence` counts steps of that name in the turn.

    before       the intent to run the step is stored, and its function has not run
    unrecorded   its function has run, and its end is not stored
    after        its end is stored, and the agent has not been given its result
    """

    step: str
    when: When = "unrecorded"
    occurrence: int = 1

    def __post_init__(self) -> None:
        if self.when not in get_args(When):
            raise ValueError(f"when must be one of {', '.join(get_args(When))}, and not {self.when!r}")
        if self.occurrence < 1:
            raise ValueError("occurrence counts from 1")


class KillPlan:
    """The kills that one turn is to suffer, and the points that its workers have come to."""

    def __init__(self, kills: Iterable[Kill]) -> None:
        self._waiting = list(kills)
        self._steps: dict[str, tuple[str, int]] = {}  # by label, which is the same for every worker
        self._counts: Counter[str] = Counter()
        self.reached: list[Kill] = []

    @property
    def steps(self) -> list[str]:
        return [name for name, _ in self._steps.values()]

    def reach(self, label: str, name: str, when: When) -> bool:
        """Whether the worker is to die here."""
        if label not in self._steps:
            self._counts[name] += 1
            self._steps[label] = name, self._counts[name]
        name, occurrence = self._steps[label]
        self.reached.append(point := Kill(name, when, occurrence))
        if is_due := point in self._waiting:
            self._waiting.remove(point)
        return is_due

    def check_all_happened(self) -> None:
        __tracebackhide__ = True
        if self._waiting:
            steps = ", ".join(self.steps) or "none"
            raise AssertionError(f"The turn never came to {self._waiting[0]}. Its steps were: {steps}")
