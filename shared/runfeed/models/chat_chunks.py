"""Reads Chat Completions chunks, in the many dialects of servers that call themselves compatible."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from runfeed.core.codec import Json
from runfeed.models import failures
from runfeed.models.base import Finish, Piece, Reasoning, Source
from runfeed.models.calls import Calls
from runfeed.models.think_tags import ThinkTags

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
REASONING_PARTS = ("thinking", "reasoning")
# Lists of blocks that go back to the server, and the key of each kind of block's words.
BLOCK_FIELDS = ("reasoning_details", "thinking_blocks")
BLOCK_WORDS = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}


class ChunkReader:
    def __init__(self, tools: Collection[str]) -> None:
        self.ended = False
        self._reason = ""
        self._streams = False
        self._usage: dict[str, int] = {}
        self._calls = Calls(tools)
        self._text = ThinkTags()
        self._reasoning: dict[str, list[str]] = {}
        self._blocks: dict[str, list[Json]] = {}
        self._sources: list[Source] = []

    def take(self, chunk: Json, headers: Mapping[str, str]) -> Iterator[Piece]:
        choice = (chunk.get("choices") or [{}])[0]
        if error := error_in(chunk) or choice.get("error"):
            raise failures.refusal(None, {"error": error}, headers)
        if usage := chunk.get("usage") or choice.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            self._usage = token_counts(usage)
        if listed := chunk.get("search_results") or chunk.get("citations"):
            self._sources = [*filter(None, map(source_of, listed))]  # the text's "[2]" is a place in this list
        # Beside its deltas, a server may send the whole message so far.
        self._streams = self._streams or bool(choice.get("delta"))
        yield from self._take_delta((choice.get("delta") if self._streams else choice.get("message")) or {})
        if (reason := choice.get("finish_reason")) and reason != "null":
            self.ended = True
            # A gateway may report `stop` for a reason that it does not know, or again after the real one.
            for given in reason, choice.get("native_finish_reason") or "":
                if failures.finish_reason(given) != "complete":
                    self._reason = given

    def finish(self) -> Iterator[Piece]:
        yield from self._text.finish()
        yield from self._calls.finish()
        yield from self._sources
        echo: Json = {name: "".join(parts) for name, parts in self._reasoning.items()} | self._blocks
        signed = any(block.get("signature") for blocks in self._blocks.values() for block in blocks)
        yield Finish(failures.finish_reason(self._reason), self._usage, echo, self._calls.echoes, signed)

    def _take_delta(self, delta: Json) -> Iterator[Piece]:
        # Some servers send the same reasoning under several names.
        thought = ""
        if name := next((name for name in REASONING_FIELDS if delta.get(name)), None):
            thought = words(delta[name])
            if isinstance(delta[name], str):
                self._reasoning.setdefault(name, []).append(thought)
        in_blocks = [self._take_block(name, block) for name in BLOCK_FIELDS for block in delta.get(name) or ()]
        if thought := thought or "".join(in_blocks):
            yield Reasoning(thought)
        if opaque := delta.get("reasoning_opaque"):
            self._reasoning["reasoning_opaque"] = [opaque]
        yield from self._take_content(delta.get("content") or delta.get("refusal") or "")
        for annotation in filter(None, delta.get("annotations") or ()):
            if (source := source_of(annotation.get("url_citation") or annotation)) and source not in self._sources:
                self._sources.append(source)
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        fragments = delta.get("tool_calls") or legacy
        for fragment in [fragments] if isinstance(fragments, dict) else fragments:
            function = fragment.get("function") or fragment
            echo = {"extra_content": fragment["extra_content"]} if fragment.get("extra_content") else None
            id, name = str(fragment.get("id") or ""), function.get("name") or ""
            yield from self._calls.take(fragment.get("index"), id, name, function.get("arguments"), echo)

    def _take_content(self, content: Any) -> Iterator[Piece]:
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and (part.get("type") in REASONING_PARTS or part.get("thought")):
                yield Reasoning(words(part))
            elif text := words(part):
                yield from self._text.take(text)

    def _take_block(self, name: str, block: Json) -> str:
        """Returns the block's words. A signature covers its whole block, so fragments are joined again."""
        blocks = self._blocks.setdefault(name, [])
        last, key = blocks[-1] if blocks else {}, BLOCK_WORDS.get(block.get("type", ""), "")
        text = block.get(key) or ""
        if key and not last.get("signature") and all(last.get(k) == block.get(k) for k in ("type", "index")):
            last.update({k: v for k, v in block.items() if v}, **{key: (last.get(key) or "") + text})
        else:
            blocks.append(dict(block))
        return text


def source_of(cited: Any) -> Source | None:
    url, title = (cited.get("url"), cited.get("title")) if isinstance(cited, dict) else (cited, None)
    return Source(url, str(title or "")) if url and isinstance(url, str) else None


def error_in(chunk: Json) -> Any:
    if chunk.get("object") == "error" or chunk.get("type") == "error":
        return chunk.get("error") or chunk
    if "choices" not in chunk and chunk.get("code") and chunk.get("message"):
        return chunk
    status = chunk.get("base_resp") or {}
    return chunk.get("error") or (status if status.get("status_code") else None)


def words(value: Any) -> str:
    """The text of a string, of a content part, or of a list of either."""
    if isinstance(value, list):
        return "".join(map(words, value))
    if isinstance(value, dict):
        return words(next(filter(None, map(value.get, ("text", "thinking", "reasoning", "summary", "content"))), ""))
    return "" if value is None else str(value)


def token_counts(usage: Json) -> dict[str, int]:
    sent, made = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    cached = (sent.get("cached_tokens"), *map(usage.get, ("prompt_cache_hit_tokens", "cached_tokens")))
    counts = {
        "inputTokens": usage.get("prompt_tokens"),
        "outputTokens": usage.get("completion_tokens"),
        "reasoningTokens": made.get("reasoning_tokens") or None,
        "cachedInputTokens": next(filter(None, cached), None),
        "cacheWriteInputTokens": sent.get("cache_write_tokens") or None,
    }
    return {name: count for name, count in counts.items() if isinstance(count, int)}
