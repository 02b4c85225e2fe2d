"""What `ChatAgent` needs of a tool, and of something that supplies tools."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from runfeed.core.codec import Json

if TYPE_CHECKING:
    from runfeed.runtime.context import Context


@runtime_checkable
class Tool(Protocol):
    """`@tool` makes one from a function. `schema` is the JSON schema of its arguments."""

    name: str
    description: str
    schema: Json
    idempotent: bool
    approval: bool
    timeout: float | None

    def parse(self, arguments: Json) -> Any:
        """What `run` takes, or a `ToolError` that tells the model what to correct. It must have no effect."""

    async def run(self, parsed: Any) -> str: ...


@runtime_checkable
class ToolSource(Protocol):
    async def tools(self, ctx: "Context") -> Sequence[Tool]:
        """The tools for this run. It is asked again by each worker that has the run."""
