"""`@tool`: a function that a model may call. Its signature is the schema, and its docstring the description."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from runfeed.agents.coercion import mend
from runfeed.core.codec import Json
from runfeed.errors import SetupError, ToolError
from runfeed.models.text import well_formed

P = ParamSpec("P")
R = TypeVar("R")

MOST_MENDS = 5


class FunctionTool(Generic[P, R]):
    """Calling it calls the function, so a tool can be tested and reused like any other."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        idempotent: bool = False,
        approval: bool = False,
        timeout: float | None = None,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.name = name or str(getattr(function, "__name__", ""))
        self.idempotent = idempotent
        self.approval = approval
        self.timeout = timeout
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise SetupError(f"tool {self.name!r}: a name is 1 to 64 of A-Z a-z 0-9 _ -. Give one with name=")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise SetupError(f"tool {self.name}: a tool returns its result, and cannot yield")
        try:
            self._arguments = arguments_model(self.name, function)
            self.schema = self._arguments.model_json_schema()
        except (PydanticUserError, NameError) as error:
            cause = str(error).splitlines()[0].partition(". ")[0]
            raise SetupError(f"tool {self.name}: its parameters need types that JSON can carry. {cause}") from None
        self.description = inspect.getdoc(function) or self.name

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def parse(self, arguments: Json) -> dict[str, Any]:
        """Typed keyword arguments, or a ToolError that tells the model what to correct."""
        fields = self._arguments.model_fields
        for _ in range(MOST_MENDS):
            try:
                parsed = self._arguments.model_validate_json(well_formed(json.dumps(arguments, ensure_ascii=False)))
            except ValidationError as error:
                faults = error.errors()
                if not mend(arguments, faults, [str(field.alias) for field in fields.values()]):
                    break
            else:
                return {str(field.alias): getattr(parsed, key) for key, field in fields.items()}
        causes = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:10]]
        raise ToolError(f"The arguments are not valid. {'; '.join(causes)}")

    async def run(self, arguments: dict[str, Any]) -> str:
        call: Callable[[], Any] = partial(self.function, **arguments)
        result = call() if inspect.iscoroutinefunction(self.function) else await asyncio.to_thread(call)
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, str):
            return result
        try:
            return to_json(result, fallback=str, inf_nan_mode="strings").decode()
        except ValueError:
            # The tool has had its effect, so a result that JSON cannot carry must not look like a failure.
            return repr(result)


def arguments_model(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(getattr(function, "func", function), include_extras=True)
    fields: dict[str, Any] = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise SetupError(f"tool {name}: {parameter.name} must be a parameter that can be passed by name")
        if getattr(hints.get(parameter.name), "__module__", "") == "runfeed.runtime.context":
            raise SetupError(f"tool {name}: call runfeed.current_context() in place of the parameter {parameter.name}")
        # An alias lets a parameter be called `schema`, `json` or `_id`, which a field cannot.
        annotation = Annotated[hints.get(parameter.name, Any), Field(alias=parameter.name)]  # type: ignore[valid-type]
        fields[f"p{position}"] = annotation, ... if parameter.default is parameter.empty else parameter.default
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, idempotent: bool = False, approval: bool = False, timeout: float | None = None
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Declare a tool.

    `idempotent`: it may run again if a worker died inside it. `approval`: the user must allow each call.
    `timeout`: seconds, in place of the agent's `tool_timeout`.
    """
    return partial(FunctionTool, **options) if function is None else FunctionTool(function, **options)
