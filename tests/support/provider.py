"""A scriptable, counting, strict OpenAI-style provider on loopback.

    with Provider() as provider:
        provider.script(calls(("weather", {"city": "Oslo"})), says("It ", "rains."))   # one reply for each request
        provider.respond = lambda body: says("echo: " + last_prompt(body))             # once the script is used up
        DevServer(env=provider.env)

A reply is a `Refusal`, or a list of: a dict (one chunk), bytes (sent as they are), a number (a pause in seconds), a
`threading.Event` (silence until it is set), `SILENCE` (until the client leaves) and `DROP` (cut the connection).
A reply or an item can also be a function of the request's body, which returns a reply or an item.

`requests` has every body received, `rejected` the reason for each one that a real provider would refuse, `abandoned`
the time (monotonic) at which a client left mid-reply, and `connections` counts the sockets accepted.
"""

import json
import re
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-not-a-real-key"
DONE = b"data: [DONE]\n\n"
DROP = object()
SILENCE = threading.Event()
USAGE = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}}


@dataclass
class Refusal:
    status: int
    message: str = "refused"
    headers: dict = field(default_factory=dict)
    body: dict | None = None


class Invalid(ValueError):
    """Why a request is refused. The details are arguments of `Provider.refusal`."""

    def __init__(self, reason, status=400, **details):
        super().__init__(reason)
        self.status, self.details = status, details


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def ending(reason="stop"):
    return [delta(reason), USAGE, DONE]


def says(*parts):
    """A whole answer. Each string is a text delta, and any other part is a reply item, such as a pause."""
    return [delta(content=part) if isinstance(part, str) else part for part in parts] + ending()


def fragment(index=None, id=None, name=None, arguments=None, **extra):
    function = {k: v for k, v in {"name": name, "arguments": arguments}.items() if v is not None}
    known = {k: v for k, v in {"index": index, "id": id}.items() if v is not None}
    return delta(tool_calls=[{**known, "function": function, **extra}])


def calls(*wanted, text=None):
    """An answer that calls each (name, arguments). The ids repeat from answer to answer, as on some real servers."""
    reply = [delta(content=text)] if text else []
    for index, (name, arguments) in enumerate(wanted):
        source = arguments if isinstance(arguments, str) else json.dumps(arguments)
        reply += [fragment(index, f"call_{index}", name, ""), fragment(index, arguments=source)]
    return reply + ending("tool_calls")


def last_prompt(body):
    return next(message["content"] for message in reversed(body["messages"]) if message["role"] == "user")


def resolve(reply, body):
    """A `Refusal` or a flat list of items, with every function replaced by what it returns for this request."""
    if callable(reply):
        return resolve(reply(body), body)
    if isinstance(reply, Refusal):
        return reply
    if not isinstance(reply, list | tuple):
        return [reply]
    return [item for part in reply for item in resolve(part, body)]


def require(condition, reason, **details):
    if not condition:
        raise Invalid(reason, **details)


def require_encodable(value):
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        raise Invalid(f"The request body is not valid JSON: {error}") from None


def is_blank(content):
    if isinstance(content, list):
        return all(part["type"] == "text" and is_blank(part["text"]) for part in content)
    return not (content or "").strip()


def check_chat(body):
    """Raise ValueError for a request that OpenAI, Anthropic, Mistral or a strict chat template would refuse."""
    require_encodable(body)
    require(body.get("tools") != [], "tools is empty")
    messages = body["messages"]
    previous, unanswered, seen = "system", [], set()
    for message in messages[1:] if messages and messages[0]["role"] in ("system", "developer") else messages:
        role, made = message["role"], message.get("tool_calls")
        require(made or not is_blank(message.get("content")), f"{role} message is blank")
        require(made != [], "tool_calls is empty")
        if role == "tool":
            require(message["tool_call_id"] in unanswered, "a result answers no open call")
            unanswered.remove(message["tool_call_id"])
        else:
            require(not unanswered, "a call has no result")
            follows = {"user": ("system", "assistant"), "assistant": ("user", "tool")}.get(role, ())
            require(previous in follows, f"{role} follows {previous}")
        for call in made or ():
            require(call["id"] and call["id"] not in seen, "a call's id is missing or repeated")
            require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call["function"]["name"]), "a call's name is illegal")
            arguments = json.loads(call["function"]["arguments"])
            require(isinstance(arguments, dict), "arguments are not an object")
            require_encodable(arguments)
            seen.add(call["id"])
            unanswered.append(call["id"])
        previous = role
    require(not unanswered, "a call has no result")
    require(previous in ("user", "tool"), "there is nothing to answer")


class Provider:
    content_type = "text/event-stream"
    too_long = "The request is over this model's maximum context length."
    too_long_code = None

    def __init__(self, respond=None):
        self._default = respond or (lambda body: says("Hello", " there."))
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.provider = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        self.env = {"RUNFEED_MODEL": "openai:test", "OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}
        self.reset()

    def reset(self):
        self.respond = self._default
        self.requests, self.headers, self.paths, self.rejected, self.abandoned = [], [], [], [], []
        self.connections = 0
        self.window_bytes = None
        self._script = deque()

    def script(self, *replies):
        self._script.extend(replies)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def check(self, body):
        check_chat(body)

    def admit(self, path, headers, body):
        """Raise ValueError to refuse the request. Override this for rules that need more than the body."""
        self.check(body)

    def refusal(self, status, message, code=None, param=None, headers=None):
        return Refusal(status, message, headers or {})

    def encode(self, chunk):
        return b"data: " + json.dumps(chunk).encode() + b"\n\n"

    def reply_to(self, path, headers, raw):
        body = json.loads(raw)
        self.paths.append(path)
        self.headers.append(headers)
        self.requests.append(body)
        if self.window_bytes and len(raw) > self.window_bytes:
            return self.refusal(400, self.too_long, self.too_long_code)
        try:
            self.admit(path, headers, body)
        except ValueError as error:
            invalid = error if isinstance(error, Invalid) else Invalid(str(error))
            self.rejected.append(str(invalid))
            return self.refusal(invalid.status, str(invalid), **invalid.details)
        return resolve(self._script.popleft() if self._script else self.respond, body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.provider.connections += 1
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        provider = self.server.provider
        reply = provider.reply_to(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if isinstance(reply, Refusal):
                body = json.dumps(reply.body or {"error": {"message": reply.message}}).encode()
                self.begin(reply.status, {"Content-Type": "application/json", **reply.headers})
                self.send_chunk(body)
                self.send_chunk(b"")
            else:
                self.play(provider, reply)
        except ConnectionError:
            provider.abandoned.append(time.monotonic())
            self.close_connection = True

    def play(self, provider, reply):
        """The headers go out with the first data, so a reply that begins with silence has sent nothing at all."""
        begun = False
        for item in reply:
            if item is DROP:
                self.close_connection = True
                return
            if isinstance(item, threading.Event):
                while not item.is_set():
                    self.pause(0.01)
            elif isinstance(item, int | float):
                self.pause(item)
            else:
                if not begun:
                    self.begin(200, {"Content-Type": provider.content_type})
                    begun = True
                self.send_chunk(item if isinstance(item, bytes) else provider.encode(item))
        self.send_chunk(b"")

    def pause(self, seconds):
        readable, _, _ = select.select([self.connection], [], [], seconds)
        if self.server.provider._closing.is_set() or (readable and not self.connection.recv(1, socket.MSG_PEEK)):
            raise ConnectionError

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
