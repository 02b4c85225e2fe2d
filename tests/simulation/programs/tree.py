"""Agent programs as data, and their printed form.

Every node has a number, and all that it produces carries that number: the word `w7`, the list entry `s7`, the receipt
`r7`. So whatever is found in a history or a state can be traced to the one node that made it.
"""

from dataclasses import dataclass, field, fields


@dataclass(eq=False)
class Node:
    id: int


@dataclass(eq=False)
class Block(Node):
    """Runs its body in order."""

    body: list = field(default_factory=list)


@dataclass(eq=False)
class Step(Block):
    """`ctx.step`. It is given an order, and returns a receipt for that order."""

    name: str = "charge"  # "charge..." if it runs at most once, "quote..." if it is idempotent
    closure: bool = False  # `lambda: perform(order)` in place of `perform, order`
    after: int | None = None  # the earlier step whose result is part of the order
    catches: str | None = None  # the type of exception that the caller catches

    @property
    def idempotent(self):
        return self.name.startswith("quote")


@dataclass(eq=False)
class Parallel(Block):
    """Runs the blocks of its body side by side."""

    how: str = "gather"  # or "task_group", "semaphore", "workers"


@dataclass(eq=False)
class AsCompleted(Block):
    """Its last block holds the reports: as each of the others ends, a `Place` and a step that is told which."""


@dataclass(eq=False)
class Race(Block):
    """Starts a quick step and a slow one, cancels the loser and says who won."""


@dataclass(eq=False)
class Timeout(Block):
    """`asyncio.wait_for` around one step. It says whether the time ran out."""

    seconds: float = 0
    expires: bool = False


@dataclass(eq=False)
class Message(Block):
    """A text message that is open while its body runs."""

    new_id: bool = False  # its id comes from `ctx.new_id()`
    subagent: int | None = None


@dataclass(eq=False)
class Subagent(Block):
    ending: str = "SUBAGENT_FINISHED"


@dataclass(eq=False)
class Say(Node):
    """A word as a plain string."""


@dataclass(eq=False)
class Write(Node):
    """A word as an explicit event."""

    message: int
    subagent: int | None = None


@dataclass(eq=False)
class Show(Node):
    """Says what a step returned, or what was caught from it."""

    step: int


@dataclass(eq=False)
class Place(Node):
    """Says which branch of an `AsCompleted` has just ended."""


@dataclass(eq=False)
class Read(Node):
    """Says what the counter and the cart of `ctx.state` hold."""


@dataclass(eq=False)
class Call(Node):
    parent: int | None = None
    subagent: int | None = None


@dataclass(eq=False)
class Result(Node):
    call: int
    subagent: int | None = None


@dataclass(eq=False)
class Custom(Node):
    pass


@dataclass(eq=False)
class Change(Node):
    """A change to `ctx.state`."""

    how: str  # one of CHANGES


@dataclass(eq=False)
class Usage(Node):
    pass


@dataclass(eq=False)
class Interrupt(Node):
    pass


@dataclass(eq=False)
class Effect(Node):
    """What a step does to the outside world, followed by the time that it takes."""

    seconds: float


@dataclass(eq=False)
class Sleep(Node):
    seconds: float


@dataclass(eq=False)
class Raise(Node):
    error: str  # "ValueError" or "AgentError"


CHANGES = ("append", "count", "set", "overwrite", "delete", "nested", "reference")


def walk(node):
    yield node
    for child in getattr(node, "body", ()):
        yield from walk(child)


def printed(node, depth=0):
    values = {item.name: getattr(node, item.name) for item in fields(node) if item.name not in ("id", "body")}
    details = [name if value is True else f"{name}={value}" for name, value in values.items() if value]
    line = " ".join([f"{'    ' * depth}{type(node).__name__} {node.id}", *details])
    return "\n".join([line, *(printed(child, depth + 1) for child in getattr(node, "body", ()))])
