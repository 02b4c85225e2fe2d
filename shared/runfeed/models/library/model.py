"""Any Pydantic AI model, as a runfeed model."""

import traceback
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import AsyncExitStack

from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from runfeed.errors import AgentError
from runfeed.logs import logger
from runfeed.models import failures
from runfeed.models.base import CallDelta, Piece, Request
from runfeed.models.calls import Calls
from runfeed.models.http import new_client
from runfeed.models.keys import ModelKey
from runfeed.models.library import messages, traits
from runfeed.models.library.boto_bridge import bridged
from runfeed.models.remote import PerLoop, RemoteModel
from runfeed.settings import Settings


class LibraryModel(RemoteModel):
    def __init__(self, name: str, identity: str, settings: Settings, key: ModelKey | None) -> None:
        super().__init__(name, settings, key)
        self.identity = identity
        self._bridge_client = PerLoop(new_client)

    @abstractmethod
    async def _model(self) -> Model: ...

    async def _ask(self, request: Request) -> AsyncGenerator[Piece | None, None]:
        model = await self._model()
        # `strict` would have the vendor hold tool schemas to its own limits. Arguments are validated here anyway.
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
            )
            for tool in request.tools
        ]
        instructions = [m.InstructionPart(content=request.system)] if request.system else []
        opening = model_request_stream(
            model,
            list(messages.to_library(request.messages)),
            model_settings=traits.request_settings(model),
            model_request_parameters=ModelRequestParameters(function_tools=tools, instruction_parts=instructions),
        )
        words, calls = messages.Words(), Calls([tool.name for tool in request.tools])
        try:
            async with AsyncExitStack() as stack:
                for member in traits.members(model):
                    if traits.is_a(member, "BedrockConverseModel"):
                        await stack.enter_async_context(bridged(member.client, self._bridge_client.get()))  # type: ignore[attr-defined]
                stream = await stack.enter_async_context(opening)
                async for event in stream:
                    for piece in (*words.take(event), *_call_deltas(calls, event), None):
                        yield piece
                response = stream.get()
        except AgentError:
            raise
        except Exception as error:
            raise traits.failure(error) or _unexpected(error) from None
        # A failure that the response reports is raised before the last calls are passed on, so that it can be retried.
        rest: list[Piece] = [*calls.finish(), *messages.sources(response)]
        rest.append(messages.finish(response, calls.echoes, traits.signs_prefix(model)))
        for last in rest:
            yield last


class GivenModel(LibraryModel):
    """A model object that the application made, with its own key and client."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model.model_name, traits.identity(model), settings, None)
        self._given = model

    async def _model(self) -> Model:
        return self._given


class KeyedModel(LibraryModel):
    """A model that is made at its first request, and again whenever its key has changed."""

    _key: ModelKey

    def __init__(
        self, api: str, name: str, settings: Settings, key: ModelKey, make: Callable[[str], Model], needs_key: bool
    ) -> None:
        super().__init__(name, f"{api}:{name}", settings, key)
        self._made = PerLoop(make)
        self._needs_key = needs_key

    async def _model(self) -> Model:
        return self._made.get(await (self._key.require() if self._needs_key else self._key.get()))


def _call_deltas(calls: Calls, event: object) -> Iterator[CallDelta]:
    match event:
        case m.PartStartEvent(part=m.ToolCallPart() as part) if calls.has(event.index):
            calls.restate(event.index, part.args if isinstance(part.args, str) else part.args_as_json_str())
        case m.PartStartEvent(part=m.ToolCallPart() as part):
            yield from calls.take(event.index, part.tool_call_id, part.tool_name, part.args or None)
        case m.PartDeltaEvent(delta=m.ToolCallPartDelta() as delta):
            yield from calls.take(event.index, "", delta.tool_name_delta or "", delta.args_delta or "")


def _unexpected(error: Exception) -> Exception:
    """A mistake in the set-up is passed on. Any other exception's message may quote what the server sent."""
    if isinstance(error, UserError):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    logger.warning("A model's library failed", cause=type(error).__name__, at=f"{place.filename}:{place.lineno}")
    return failures.unreadable()
