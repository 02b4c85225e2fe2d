"""OpenAI's Chat Completions, with reasoning as OpenRouter relays it from Claude."""

from tests.support.provider import DONE, check_chat, delta, fragment, require
from tests.support.vendors.shared import (
    OUTPUT_TOKENS,
    BoundThinking,
    OpenAI,
    Piece,
    as_blocks,
    as_json,
    fresh,
    halves,
    text_of,
    without,
)

REASONS = {"stop": "stop", "length": "length", "filtered": "content_filter"}


def message_pieces(message):
    role = {"developer": "system"}.get(message["role"], message["role"])
    if role == "tool":
        text = text_of(message["content"])
        yield Piece("user", "result", [message["tool_call_id"], text], text, message["tool_call_id"])
        return
    for detail in message.get("reasoning_details") or ():
        if signature := detail.get("signature") or detail.get("data"):
            yield Piece(role, "thinking", detail, detail.get("text", ""), signature=signature)
    for part in as_blocks(message.get("content")):
        kind = "text" if part["type"] == "text" else "other"
        yield Piece(role, kind, without(part, "cache_control", "prompt_cache_breakpoint"), part.get("text", ""))
    for call in message.get("tool_calls") or ():
        yield Piece(role, "call", call, id=call["id"])


def reasoning_detail(**fields):
    return [{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}]


class Chat(OpenAI, BoundThinking):
    spec = "openai:test"
    route = "/chat/completions"
    reasons = REASONS

    def pieces(self, body):
        for tool in body.get("tools", ()):
            name = tool["function"]["name"] if "function" in tool else tool["type"]
            yield Piece("tools", "tool", without(tool, "cache_control"), name)
        for i, message in enumerate(body["messages"]):
            for j, piece in enumerate(message_pieces(message)):
                piece.message, piece.position = i, j
                yield piece

    def max_tokens(self, body):
        return body.get("max_completion_tokens", body.get("max_tokens"))

    def check(self, body):
        check_chat(body)
        thinks = body["model"].startswith("gpt-5.6") and body.get("reasoning_effort") != "none"
        require(
            not (thinks and body.get("tools")),
            f"Function tools with reasoning_effort are not supported for {body['model']} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
        self.check_thinking(body)

    def stream(self, body, answer):
        usage = self.usage(body)
        head = {"id": fresh("chatcmpl-"), "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        yield head | delta(role="assistant", content="")
        if answer.thinking is not None:
            yield head | delta(reasoning=answer.thinking, reasoning_details=reasoning_detail(text=answer.thinking))
            yield head | delta(reasoning_details=reasoning_detail(signature=self.sign_thinking(body, answer.thinking)))
        yield from answer.text_items(lambda text: head | delta(content=text))
        for url, title in answer.sources:
            citation = {"url": url, "title": title, "start_index": 0, "end_index": len(answer.text)}
            yield head | delta(annotations=[{"type": "url_citation", "url_citation": citation}])
        for index, (name, arguments) in enumerate(answer.calls):
            yield head | fragment(index, fresh("call_"), name, "", type="function")
            yield from (head | fragment(index, arguments=half) for half in halves(as_json(arguments)))
        yield head | delta("tool_calls" if answer.calls and answer.reason == "stop" else answer.reason)
        # OpenRouter, whose clients name a model as "maker/model", reports usage unasked.
        if body.get("stream_options", {}).get("include_usage") or "/" in body["model"]:
            counts = {
                "prompt_tokens": usage.total,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": usage.total + OUTPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": usage.read},
            }
            yield head | {"choices": [], "usage": counts}
        yield DONE
