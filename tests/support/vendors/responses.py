"""OpenAI's Responses API, for a client that stores nothing there."""

from itertools import count

from tests.support.provider import require
from tests.support.vendors.shared import (
    OUTPUT_TOKENS,
    OpenAI,
    Piece,
    as_blocks,
    as_json,
    fresh,
    halves,
    named_event,
    text_of,
)

REASONS = {"stop": "completed", "length": "max_output_tokens", "filtered": "content_filter"}


def items_of(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def item_pieces(item):
    match item.get("type", "message"):
        case "message":
            role = {"developer": "system"}.get(item["role"], item["role"])
            for part in as_blocks(item["content"]):
                yield Piece(role, "text" if "text" in part else "other", part.get("text", part), part.get("text", ""))
        case "reasoning":
            yield Piece("assistant", "thinking", item, signature=item.get("encrypted_content"))
        case "function_call":
            yield Piece("assistant", "call", item, id=item["call_id"])
        case "function_call_output":
            yield Piece("user", "result", item, text_of(item["output"]), item["call_id"])
        case _:
            yield Piece("assistant", "other", item)


def is_from_model(item):
    return item.get("role") == "assistant" or item.get("type", "").endswith(("_call", "reasoning"))


class Output:
    """Builds the events of one response. It numbers them, and keeps the finished items for the last one."""

    def __init__(self):
        self.items, self._numbers = [], count()

    def event(self, kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def added(self, item):
        self._item_id = item["id"]
        return self.event("output_item.added", output_index=len(self.items), item=item)

    def inside(self, kind, **fields):
        return self.event(kind, item_id=self._item_id, output_index=len(self.items), **fields)

    def done(self, item):
        self.items.append(item)
        return self.event("output_item.done", output_index=len(self.items) - 1, item=item)

    def reasoning(self, id, text, encrypted):
        item, part = {"type": "reasoning", "id": id, "summary": []}, {"type": "summary_text", "text": text}
        yield self.added(item)
        if text:
            yield self.inside("reasoning_summary_part.added", summary_index=0, part=part | {"text": ""})
            yield self.inside("reasoning_summary_text.delta", summary_index=0, delta=text)
            yield self.inside("reasoning_summary_text.done", summary_index=0, text=text)
            yield self.inside("reasoning_summary_part.done", summary_index=0, part=part)
        yield self.done(item | {"summary": [part] if text else [], "encrypted_content": encrypted})

    def message(self, id, answer):
        item = {"type": "message", "id": id, "role": "assistant", "status": "in_progress", "content": []}
        part = {"type": "output_text", "text": "", "annotations": []}
        yield self.added(item)
        yield self.inside("content_part.added", content_index=0, part=part)
        yield from answer.text_items(
            lambda text: self.inside("output_text.delta", content_index=0, delta=text, logprobs=[])
        )
        span = {"type": "url_citation", "start_index": 0, "end_index": len(answer.text)}
        notes = [span | {"url": url, "title": title} for url, title in answer.sources]
        for i, note in enumerate(notes):
            yield self.inside("output_text.annotation.added", content_index=0, annotation_index=i, annotation=note)
        part = part | {"text": answer.text, "annotations": notes}
        yield self.inside("output_text.done", content_index=0, text=answer.text, logprobs=[])
        yield self.inside("content_part.done", content_index=0, part=part)
        status = "completed" if answer.reason == "completed" else "incomplete"
        yield self.done(item | {"status": status, "content": [part]})

    def call(self, id, name, arguments):
        item = {"type": "function_call", "id": id, "call_id": fresh("call_"), "name": name}
        yield self.added(item | {"arguments": "", "status": "in_progress"})
        yield from (self.inside("function_call_arguments.delta", delta=half) for half in halves(arguments))
        yield self.inside("function_call_arguments.done", name=name, arguments=arguments)
        yield self.done(item | {"arguments": arguments, "status": "completed"})


class Responses(OpenAI):
    spec = "openai-responses:gpt-5.6"
    route = "/responses"
    reasons = REASONS

    def __init__(self):
        super().__init__()
        self._reasoning_of = {}  # The id of a message or a call, and that of the reasoning that came with it.

    def encode(self, chunk):
        return named_event(chunk)

    def pieces(self, body):
        for tool in body.get("tools", ()):
            yield Piece("tools", "tool", tool, tool.get("name", tool["type"]))
        if body.get("instructions"):
            yield Piece("system", "text", body["instructions"], body["instructions"])
        for i, item in enumerate(items_of(body)):
            for piece in item_pieces(item):
                piece.message = i
                yield piece

    def max_tokens(self, body):
        return body.get("max_output_tokens")

    def check(self, body):
        # OpenAI itself accepts this, and keeps the conversation. The rule is runfeed's.
        require(body.get("store") is False, "store must be false: nothing may be stored", param="store")
        require(
            not body.get("previous_response_id"),
            f"Previous response with id '{body.get('previous_response_id')}' not found.",
            code="previous_response_not_found",
            param="previous_response_id",
        )
        require(items_of(body), "input is empty", param="input")
        self.check_reasoning(items_of(body))
        self.check_calls(list(self.pieces(body)))

    def check_reasoning(self, items):
        seen = set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            id, kind, encrypted = item.get("id"), item.get("type", "message"), item.get("encrypted_content")
            require(id not in seen, f"Duplicate item found with id {id}.", param="input")
            if id:
                seen.add(id)
            if kind in ("reasoning", "item_reference"):
                gone = f"Item with id '{id}' not found. Items are not persisted when `store` is set to false."
                require(encrypted, gone, param="input")
                ours = encrypted in self.issued and id in (None, self.issued[encrypted])
                forged = f"The encrypted content for item {id} could not be verified."
                require(ours, forged, code="invalid_encrypted_content")
            lacks = f"Item '{id}' of type '{kind}' was provided without its required"
            if kind == "reasoning":
                require(is_from_model(following), f"{lacks} following item.", param="input")
            if needed := self._reasoning_of.get(id):
                require(needed in seen, f"{lacks} 'reasoning' item: '{needed}'.", param="input")

    def check_calls(self, pieces):
        made, answered = set(), set()
        for piece in pieces:
            if piece.kind == "call":
                where = f"input[{piece.message}].call_id"
                too_long = f"Invalid '{where}': string too long. Expected a string with maximum length 64."
                require(len(piece.id) <= 64, too_long, code="string_above_max_length", param=where)
                made.add(piece.id)
            elif piece.kind == "result":
                orphan = f"No tool call found for function call output with call_id {piece.id}."
                require(piece.id in made, orphan, param="input")
                answered.add(piece.id)
        unanswered = ", ".join(sorted(made - answered))
        require(made == answered, f"No tool output found for function call {unanswered}.", param="input")

    def stream(self, body, answer):
        usage, output = self.usage(body), Output()
        thought = None if answer.thinking is None else fresh("rs_")
        response = {
            "id": fresh("resp_"),
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        yield output.event("created", response=response)
        yield output.event("in_progress", response=response)
        if thought:
            asked = "reasoning.encrypted_content" in body.get("include", ())
            yield from output.reasoning(thought, answer.thinking, self.sign(thought) if asked else None)
        if answer.deltas:
            yield from output.message(self.item_id("msg_", thought), answer)
        for name, arguments in answer.calls:
            yield from output.call(self.item_id("fc_", thought), name, as_json(arguments))
        status = "completed" if answer.reason == "completed" else "incomplete"
        ending = {
            "status": status,
            "incomplete_details": None if status == "completed" else {"reason": answer.reason},
            "output": output.items,
            "usage": {
                "input_tokens": usage.total,
                "input_tokens_details": {"cached_tokens": usage.read},
                "output_tokens": OUTPUT_TOKENS,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.total + OUTPUT_TOKENS,
            },
        }
        yield output.event(status, response=response | ending)

    def item_id(self, prefix, reasoning_id):
        id = fresh(prefix)
        self._reasoning_of[id] = reasoning_id
        return id

    def stream_error(self, kind):
        return {"type": "error", "sequence_number": 0, **super().stream_error(kind)}
