"""`demo`: a script that stands in for a model, so that runfeed can be tried offline. Its tool calls are real."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from runfeed.core.codec import Json
from runfeed.models.base import Call, CallDelta, Finish, Piece, Request, Text, ToolSpec

# The built-in agent's tools, and the words that call each.
CUES = {
    "send_email": r"\b(e-?mail|approv)",
    "wait": r"\b(slow|wait)",
    "clock": r"\b(time|clock|date)\b",
}
SUM = re.compile(r"[-(]*\d[\d.]*\)*(?: *(?:\*\*|[-+*/%^×÷]) *[-(]*\d[\d.]*\)*)+")
FORMATS = {
    "date": "2030-01-15",
    "date-time": "2030-01-15T09:00:00Z",
    "time": "09:00:00",
    "duration": "PT1H",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
OPENING = "I am the **demo model**: a script, not an AI. "
TOUR = """

This turn runs on the server, not in your browser's connection. While I write, you can:

1. **Reload** the page, or open it in a second tab. The answer carries on, and nothing runs twice.
2. Send a follow-up. It waits in the queue, even if you close the tab.
3. Press **Stop**. What you have read so far stays.

To talk to a real model, start runfeed like this:

```sh
export OPENAI_API_KEY=your-key
RUNFEED_MODEL=openai:MODEL_NAME runfeed dev
```

"""
BUILT_IN_HINT = (
    "Say **email** to see a tool that needs your approval, **slow** for a tool that takes a while, "
    "**time** for the clock, or give me a sum such as `12 * (3 + 4)`."
)


class Demo:
    name = "demo"

    def __init__(self, word_seconds: float = 0.03) -> None:
        self._word_seconds = word_seconds

    async def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        last = request.messages[-1]
        chosen = [] if last.calls else choose(last.text[:2000], request.tools)
        if chosen:
            text = OPENING + f"I will call {names(chosen)}."
        else:
            text = ("\n\n".join(map(report, last.calls)) or OPENING) + TOUR + hint(request.tools)
        for word in re.findall(r"\S+\s*", text):
            yield Text(word)
            await asyncio.sleep(self._word_seconds)
        for number, tool in enumerate(chosen):
            yield CallDelta(number, tool.name, json.dumps(arguments_for(tool, last.text[:2000])))
        yield Finish()


def is_built_in(tools: Sequence[ToolSpec]) -> bool:
    return {tool.name for tool in tools} == {"calculator", *CUES}


def choose(prompt: str, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    if is_built_in(tools):
        cues = {"calculator": SUM.pattern, **CUES}
    else:
        cues = {tool.name: rf"\b{re.sub('[_-]', '[_ -]', tool.name)}\b" for tool in tools}
    if named := [tool for tool in tools if re.search(cues[tool.name], prompt, re.IGNORECASE)]:
        return named
    if is_built_in(tools):
        return list(tools[:1])
    words = set(re.findall(r"\w{4,}", prompt.lower()))
    return sorted(tools, key=lambda tool: -sum(word in tool.name.lower() for word in words))[:1]


def names(tools: Sequence[ToolSpec]) -> str:
    return " and ".join(f"`{tool.name}`" for tool in tools)


def report(call: Call) -> str:
    result = " ".join(call.result[:300].replace("`", "'").split()[:40])
    return f"`{call.name}` {'gave no result' if call.failed else 'returned'}: `{result}`"


def hint(tools: Sequence[ToolSpec]) -> str:
    if is_built_in(tools):
        return BUILT_IN_HINT
    return f"Name a tool and I will call it. I have {names(tools)}." if tools else "This agent has no tools."


def arguments_for(tool: ToolSpec, prompt: str) -> Any:
    return example(tool.schema, "", prompt, tool.schema.get("$defs", {}), 0)


def example(schema: Json, name: str, prompt: str, definitions: Json, depth: int) -> Any:
    """A plausible value for a JSON schema, taken from the prompt where it can be."""

    def inner(part: Json, key: str = name) -> Any:
        return example(part, key, prompt, definitions, depth + 1) if depth < 12 else None

    if name == "expression" and (found := SUM.search(prompt)):
        return found[0]
    if "const" in schema:
        return schema["const"]
    if values := schema.get("enum") or schema.get("examples"):
        return next((value for value in values if str(value).lower() in prompt.lower().split()), values[0])
    if "$ref" in schema:
        return inner(definitions[schema["$ref"].rpartition("/")[2]])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return inner(options[0])
    match schema.get("type"):
        case "object":
            return {key: inner(schema["properties"][key], key) for key in schema.get("required", ())}
        case "array" if "prefixItems" in schema:
            return [inner(part) for part in schema["prefixItems"]]
        case "array":
            return [inner(schema.get("items", {}))] * schema.get("minItems", 1 if depth < 4 else 0)
        case "integer" | "number":
            return example_number(schema, prompt)
        case "boolean":
            return True
        case "null":
            return None
    return FORMATS.get(schema.get("format", "")) or example_text(schema, prompt)


def example_number(schema: Json, prompt: str) -> Any:
    margin = 1 if schema["type"] == "integer" else 0.001
    low = schema.get("minimum", schema.get("exclusiveMinimum", float("-inf")) + margin)
    high = schema.get("maximum", schema.get("exclusiveMaximum", float("inf")) - margin)
    found = re.search(r"\d{1,9}", prompt)
    return max(low, min(high, int(found[0]) if found else 3))


def example_text(schema: Json, prompt: str) -> str:
    """The last name in the prompt, as in "the weather in New York", or else its last word."""
    found = re.findall(r"(?<= )[A-Z]\w+(?: [A-Z]\w+)*", prompt) or re.findall(r"\w+", prompt) or ["example"]
    return str(found[-1]).ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength", 80)]
