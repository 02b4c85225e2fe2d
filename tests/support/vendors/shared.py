"""The interface of every vendor's mock, and what OpenAI's two APIs, and the two that serve Claude, have in common."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import urlsplit

from tests.support.provider import KEY, Invalid, Provider, Refusal, require, require_encodable

REQUEST_ID = "req_test123"
OUTPUT_TOKENS = 5
# A vendor's `stream` yields this after the last text delta. It is never sent: it marks where `begun` stops.
TEXT_SENT = object()


@dataclass
class Piece:
    """One thing in a prompt, in no vendor's format.

    `role` is "tools", "system", "user" or "assistant". `kind` is "tool" (with its name as `text`), "text", "thinking",
    "call", "result" or "other". `raw` is the piece as it was sent, without cache markers. `message` and `position` say
    where it was, and are -1 outside the list of messages.
    """

    role: str
    kind: str
    raw: object
    text: str = ""
    id: str | None = None
    signature: str | None = None
    cache_point: bool = False
    message: int = -1
    position: int = -1

    @property
    def path(self):
        return f"messages.{self.message}.content.{self.position}"

    def encode(self):
        return json.dumps([self.role, self.raw], sort_keys=True).encode()


@dataclass
class Answer:
    """What a test asked for. `reason` is already the vendor's word, and the arguments of `calls` are as given."""

    deltas: tuple
    thinking: str | None
    calls: list
    reason: str
    sources: list

    @property
    def text(self):
        return "".join(delta for delta in self.deltas if isinstance(delta, str))

    def text_items(self, wrap):
        return [*(wrap(delta) if isinstance(delta, str) else delta for delta in self.deltas), TEXT_SENT]


@dataclass
class Usage:
    """Input tokens: all of them, and how many of those were read from the cache or written to it."""

    total: int
    read: int
    written: int

    @property
    def uncached(self):
        return self.total - self.read - self.written


def fresh(prefix):
    return prefix + secrets.token_hex(12)


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def without(mapping, *names):
    return {name: value for name, value in mapping.items() if name not in names}


def as_blocks(content):
    """Content as a list, since a plain string is short for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content):
    return "".join(block.get("text", "") for block in as_blocks(content))


def named_event(data):
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n".encode()


class Vendor(Provider):
    """A subclass sets the attributes below and defines these methods:

    variables()            its key and base URL, for `env`
    pieces(body)           the prompt as `Piece`s, in the order tools, system, messages
    max_tokens(body)       the limit that the request asks for, or None
    check(body)            raises `Invalid` for what the vendor refuses
    stream(body, answer)   yields the reply's items, and `TEXT_SENT`
    refusal(status, message, code=None, param=None, headers=None)
    stream_error(kind)     the item for "overloaded" or "invalid" inside a 200 stream
    """

    spec: str
    route: str  # How the path of a request ends.
    reasons: dict  # The vendor's word for "stop", "length", "filtered" and, only if it has one, "malformed".
    keep_alive: object
    key_headers = ("Authorization",)
    no_key_status = 401

    def __init__(self):
        super().__init__(lambda body: self.answer("Hello there."))
        self.env = {"RUNFEED_MODEL": self.spec, **self.variables()}
        # What each signature was issued for. It outlives `reset`, so a conversation can go on after one.
        self.issued = {}

    def reset(self):
        super().reset()
        self._cached = set()

    def key_sent(self, i=-1):
        return self.key_in(self.headers[i])

    def key_in(self, headers):
        return next((headers[name] for name in self.key_headers if name in headers), "")

    def answer(self, *deltas, thinking=None, calls=(), reason="stop", sources=()):
        """A whole reply. A delta that is not a string is a reply item, such as a pause."""
        answer = Answer(deltas, thinking, list(calls), self.reasons[reason], list(sources))
        return [lambda body: [item for item in self.stream(body, answer) if item is not TEXT_SENT]]

    def begun(self, text, thinking=None):
        """A reply up to the end of its text, with nothing that closes the text or the answer."""
        answer = Answer((text,), thinking, [], self.reasons["stop"], [])
        return [lambda body: list(takewhile(lambda item: item is not TEXT_SENT, self.stream(body, answer)))]

    def said(self, body):
        texts = (piece for piece in self.pieces(body) if piece.kind == "text" and piece.text)
        return [(piece.role, piece.text) for piece in texts if piece.role != "system"]

    def results(self, body):
        return [piece.text for piece in self.pieces(body) if piece.kind == "result"]

    def reasoning(self, body):
        return [piece.signature for piece in self.pieces(body) if piece.signature]

    def system(self, body):
        return "\n\n".join(piece.text for piece in self.pieces(body) if piece.role == "system")

    def tools(self, body):
        return [piece.text for piece in self.pieces(body) if piece.kind == "tool"]

    def admit(self, path, headers, body):
        require(urlsplit(path).path.endswith(self.route), f"This mock serves {self.route}, not {path}", status=404)
        key = self.key_in(headers).removeprefix("Bearer").strip()
        require(key, f"{self.key_headers[0]} header is required", status=self.no_key_status)
        require_encodable(body)
        try:
            self.check(body)
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise Invalid(f"A field is missing or has the wrong type: {error!r}") from error

    def sign(self, issued_for=None):
        """A new signature. It has 32 letters and digits, so it survives being decoded and encoded as base64."""
        signature = fresh("Signed00")
        self.issued[signature] = issued_for
        return signature

    def cache_points(self, body, pieces):
        """The indexes of the pieces after which the prompt is cached: here, the end of each message."""
        following = [piece.message for piece in pieces[1:]] + [None]
        return [i for i, piece in enumerate(pieces) if piece.message != following[i]]

    def usage(self, body):
        """Count the request at four characters a token, and store its prefixes in the cache."""
        pieces = list(self.pieces(body))
        digest, size, prefixes = hashlib.sha256(), 0, []
        for piece in pieces:
            encoded = piece.encode()
            digest.update(encoded)
            size += len(encoded)
            prefixes.append((digest.digest(), size // 4))
        points = self.cache_points(body, pieces)
        reachable = prefixes[: max(points, default=-1) + 1]
        read = max((tokens for key, tokens in reachable if key in self._cached), default=0)
        self._cached.update(prefixes[i][0] for i in points)
        written = reachable[-1][1] - read if reachable else 0
        return Usage(max(size, len(json.dumps(body))) // 4, read, written)


class BoundThinking(Vendor):
    """Claude's signatures: each holds only after the same tools, system prompt and messages as when it was issued.

    Earlier thinking is not part of that prefix, but each block names the one before it. So thinking can be left out
    from the start of a conversation or from its end, and not from the middle.
    """

    def drops_stale_thinking(self, body):
        return False

    def review_thinking(self, body):
        """The thinking that no longer holds, and the (prefix, previous signature) that new thinking is bound to."""
        digest, previous, stale = hashlib.sha256(), None, []
        for piece in self.pieces(body):
            if piece.kind != "thinking":
                digest.update(piece.encode())
                continue
            text, prefix, follows = self.issued.get(piece.signature, (None, None, None))
            require(text == piece.text, f"{piece.path}: Invalid `signature` in `thinking` block")
            if prefix == digest.digest() and previous in (None, follows):
                previous = piece.signature
            else:
                stale.append(piece)
        return stale, (digest.digest(), previous)

    def sign_thinking(self, body, text):
        _, binding = self.review_thinking(body)
        return self.sign((text, *binding))

    def check_thinking(self, body):
        stale, _ = self.review_thinking(body)
        if stale and not self.drops_stale_thinking(body):
            raise Invalid(
                f"{stale[0].path}: Invalid `signature` in `thinking` block. The block is bound to a different "
                "conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "
                '"drop_block".'
            )


class Claude(BoundThinking):
    """The rules of Claude Sonnet 5.5, whichever API carries the request and whichever model the request names.

    A subclass defines `options(body)`: the request's `thinking`, `tool_choice` and sampling, under Anthropic's names.
    """

    most_tokens = 128_000
    binding_beta = "thinking-binding-controls-2026-08-01"

    def cache_points(self, body, pieces):
        return [i for i, piece in enumerate(pieces) if piece.cache_point]

    def drops_stale_thinking(self, body):
        binding = self.options(body).get("thinking", {}).get("block_binding", {})
        return binding.get("prefix_mismatch_behavior") == "drop_block"

    def check_betas(self, body, betas):
        allowed = "block_binding" not in self.options(body).get("thinking", {}) or self.binding_beta in betas
        require(allowed, "thinking.block_binding: Extra inputs are not permitted")

    def check(self, body):
        pieces = list(self.pieces(body))
        limit = self.max_tokens(body)
        fits = limit is None or 1 <= limit <= self.most_tokens
        require(fits, f"max_tokens: {limit} is outside the allowed number of output tokens, 1 to {self.most_tokens}")
        points = len(self.cache_points(body, pieces))
        require(points <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {points}.")
        names = [piece.text for piece in pieces if piece.kind == "tool"]
        require(len(set(names)) == len(names), "tools: Tool names must be unique.")
        blank = any(piece.kind == "text" and not piece.text.strip() for piece in pieces)
        require(not blank, "messages: text content blocks must contain non-whitespace text")
        turns = [piece for piece in pieces if piece.role in ("user", "assistant")]
        require(turns and turns[0].role == "user", 'messages: first message must use the "user" role')
        self.check_calls(turns)
        require(turns[-1].role == "user", "This model does not support assistant message prefill.")
        self.check_options(self.options(body))
        self.check_thinking(body)

    def check_calls(self, turns):
        unanswered, seen, role = [], set(), "user"
        missing = "`tool_use` ids were found without `tool_result` blocks immediately after"
        for piece in turns:
            if piece.kind == "result":
                require(piece.id in unanswered, f"{piece.path}: unexpected `tool_use_id` found in `tool_result` blocks")
                unanswered.remove(piece.id)
            elif not piece.role == role == "assistant":
                require(not unanswered, f"messages.{piece.message}: {missing}: {', '.join(unanswered)}")
            if piece.kind == "call":
                legal = re.fullmatch(r"[a-zA-Z0-9_-]+", piece.id)
                require(legal, f"{piece.path}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")
                require(piece.id not in seen, f"{piece.path}: `tool_use` ids must be unique")
                seen.add(piece.id)
                unanswered.append(piece.id)
            role = piece.role
        require(not unanswered, f"messages: {missing}: {', '.join(unanswered)}")

    def check_options(self, options):
        budgeted = options.get("thinking", {}).get("type") == "enabled"
        require(not budgeted, '"thinking.type.enabled" is not supported for this model.')
        forced = options.get("tool_choice", {}).get("type") in ("any", "tool")
        require(not forced, 'tool_choice: type "tool" and "any" are not supported for this model.')
        require(options.get("temperature", 1) == 1, "`temperature` is deprecated for this model.")


class OpenAI(Vendor):
    too_long = "Your input exceeds the context window of this model."
    too_long_code = "context_length_exceeded"
    keep_alive = b": keep-alive\n\n"

    def variables(self):
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}

    def refusal(self, status, message, code=None, param=None, headers=None):
        kind = "server_error" if status >= 500 else "tokens" if status == 429 else "invalid_request_error"
        if code == "insufficient_quota":
            kind = code
        code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        error = {"message": message, "type": kind, "param": param, "code": code}
        return Refusal(status, message, {"x-request-id": REQUEST_ID, **(headers or {})}, {"error": error})

    def stream_error(self, kind):
        return {
            "overloaded": self.refusal(503, "Our servers are currently overloaded.", "server_is_overloaded"),
            "invalid": self.refusal(400, "Invalid prompt.", "invalid_prompt"),
        }[kind].body
