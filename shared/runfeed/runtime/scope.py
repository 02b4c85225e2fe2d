"""Where the running code is: within a step, or in the agent outside steps."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from runfeed.core.log import OUTSIDE, Origin


@dataclass(eq=False)
class StepScope:
    """One execution of a step's function. With the defaults, it is the agent outside steps."""

    step: int = OUTSIDE
    execution: int = OUTSIDE
    label: str = ""
    must_finish: bool = False  # it, or a step around it, is at most once, and so cannot be left for another worker
    inner_steps: int = 0  # those that it has called, and still awaits
    implicit: tuple[str, str] | None = None  # the delta type and id of a span that was opened for strings or chunks
    origin: Origin | None = field(init=False)

    def __post_init__(self) -> None:
        self.origin = Origin(execution=self.execution) if self.execution else None


# Tasks and threads inherit it from whoever starts them.
current_scope: ContextVar[StepScope | None] = ContextVar("runfeed_step", default=None)


def current_execution() -> int:
    scope = current_scope.get()
    return scope.execution if scope else OUTSIDE
