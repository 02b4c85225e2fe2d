"""Anthropic's Messages API."""

from itertools import count

from tests.support.provider import KEY, Refusal, require
from tests.support.vendors.shared import (
    OUTPUT_TOKENS,
    REQUEST_ID,
    Claude,
    Piece,
    as_blocks,
    as_json,
    fresh,
    halves,
    named_event,
    text_of,
    without,
)

REASONS = {"stop": "end_turn", "length": "max_tokens", "filtered": "refusal"}
ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def block_piece(role, block):
    piece = Piece(role, "other", without(block, "cache_control"), cache_point=bool(block.get("cache_control")))
    match block["type"]:
        case "text":
            piece.kind, piece.text = "text", block["text"]
        case "thinking" | "redacted_thinking":
            piece.kind, piece.text = "thinking", block.get("thinking", "")
            piece.signature = block.get("signature") or block.get("data")
        case "tool_use":
            piece.kind, piece.id = "call", block["id"]
        case "tool_result":
            piece.kind, piece.id, piece.text = "result", block["tool_use_id"], text_of(block.get("content"))
    return piece


def start(index, kind, **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind, **fields}}


def delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", **fields}}


def stop(index):
    return {"type": "content_block_stop", "index": index}


class Anthropic(Claude):
    spec = "anthropic:claude-sonnet-5-5"
    route = "/v1/messages"
    reasons = REASONS
    keep_alive = named_event({"type": "ping"})
    key_headers = ("x-api-key", "Authorization")
    too_long = "prompt is too long: 1000001 tokens > 1000000 maximum"

    def variables(self):
        return {"ANTHROPIC_BASE_URL": self.origin, "ANTHROPIC_API_KEY": KEY}

    def encode(self, chunk):
        return named_event(chunk)

    def pieces(self, body):
        for tool in body.get("tools", ()):
            marked = bool(tool.get("cache_control"))
            yield Piece("tools", "tool", without(tool, "cache_control"), tool["name"], cache_point=marked)
        yield from (block_piece("system", block) for block in as_blocks(body.get("system") or None))
        for i, message in enumerate(body["messages"]):
            for j, block in enumerate(as_blocks(message["content"])):
                piece = block_piece(message["role"], block)
                piece.message, piece.position = i, j
                yield piece

    def max_tokens(self, body):
        return body.get("max_tokens")

    def options(self, body):
        return body

    def cache_points(self, body, pieces):
        """A `cache_control` on the request itself marks its last block."""
        automatic = [len(pieces) - 1] if body.get("cache_control") else []
        return sorted({*super().cache_points(body, pieces), *automatic})

    def admit(self, path, headers, body):
        super().admit(path, headers, body)
        self.check_betas(body, headers.get("anthropic-beta", ""))

    def check(self, body):
        require(self.max_tokens(body) is not None, "max_tokens: Field required")
        for i, message in enumerate(body["messages"]):
            require(message["content"], f"messages.{i}: all messages must have non-empty content")
        super().check(body)

    def stream(self, body, answer):
        usage, (stale, _) = self.usage(body), self.review_thinking(body)
        counts = {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.read,
            "cache_creation_input_tokens": usage.written,
        }
        message = {"id": fresh("msg_"), "type": "message", "role": "assistant", "model": body["model"], "content": []}
        message |= {"stop_reason": None, "stop_sequence": None, "usage": counts | {"output_tokens": 1}}
        if stale:
            dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}
            message["input_transformations"] = [dropped | {"path": piece.path} for piece in stale]
        yield {"type": "message_start", "message": message}
        yield from self.blocks(body, answer)
        reason = "tool_use" if answer.calls and answer.reason == "end_turn" else answer.reason
        ending = {"stop_reason": reason, "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": counts | {"output_tokens": OUTPUT_TOKENS}}
        yield {"type": "message_stop"}

    def blocks(self, body, answer):
        indexes = count()
        if answer.thinking is not None:
            index = next(indexes)
            yield start(index, "thinking", thinking="", signature="")
            yield delta(index, "thinking", thinking=answer.thinking)
            yield delta(index, "signature", signature=self.sign_thinking(body, answer.thinking))
            yield stop(index)
        if answer.deltas:
            index = next(indexes)
            yield start(index, "text", text="")
            for url, title in answer.sources:
                citation = {"type": "web_search_result_location", "url": url, "title": title, "cited_text": title}
                yield delta(index, "citations", citation=citation | {"encrypted_index": fresh("")})
            yield from answer.text_items(lambda text: delta(index, "text", text=text))
            yield stop(index)
        for name, arguments in answer.calls:
            index = next(indexes)
            yield start(index, "tool_use", id=fresh("toolu_"), name=name, input={})
            yield from (delta(index, "input_json", partial_json=half) for half in halves(as_json(arguments)))
            yield stop(index)

    def refusal(self, status, message, code=None, param=None, headers=None):
        """`code` replaces the error's type. Anthropic names no parameter."""
        kind = code or ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        body = {"type": "error", "error": {"type": kind, "message": message}, "request_id": REQUEST_ID}
        return Refusal(status, message, {"request-id": REQUEST_ID, **(headers or {})}, body)

    def stream_error(self, kind):
        return self.refusal(*{"overloaded": (529, "Overloaded"), "invalid": (400, "Invalid request.")}[kind]).body
