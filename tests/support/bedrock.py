"""The loopback provider, speaking ConverseStream: real event-stream frames out, and Bedrock's checks on the way in."""

import json
import struct
import zlib
from functools import cache

import botocore.session
from botocore.validate import ParamValidator

from tests.support.provider import Provider, require, require_encodable


def frame(headers, payload):
    head = b"".join(
        struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + head + body
    return message + struct.pack("!I", zlib.crc32(message))


def event(kind, **payload):
    return frame({":message-type": "event", ":event-type": kind, ":content-type": "application/json"}, payload)


def exception(kind, message="failed"):
    return frame({":message-type": "exception", ":exception-type": kind}, {"message": message})


def block(index, **delta):
    return event("contentBlockDelta", contentBlockIndex=index, delta=delta)


def use(index, id, name, *fragments):
    start = event("contentBlockStart", contentBlockIndex=index, start={"toolUse": {"toolUseId": id, "name": name}})
    parts = [block(index, toolUse={"input": part}) for part in fragments]
    return [start, *parts, event("contentBlockStop", contentBlockIndex=index)]


def answer(*frames, reason="end_turn"):
    usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
    closing = [event("messageStop", stopReason=reason), event("metadata", usage=usage, metrics={"latencyMs": 1})]
    return [event("messageStart", role="assistant"), *frames, *closing]


@cache
def request_shape():
    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape


def check_converse(body):
    report = ParamValidator().validate({"modelId": "test", **body}, request_shape())
    require(not report.has_errors(), report.generate_report())
    require_encodable(body)
    unanswered, seen = [], []
    for position, message in enumerate(body["messages"]):
        content = message["content"]
        require(message["role"] == ("user", "assistant")[position % 2], "roles do not alternate")
        require(content, "a message is empty")
        results = [part["toolResult"] for part in content if "toolResult" in part]
        texts = [part for holder in (message, *results) for part in holder["content"] if "text" in part]
        require(all(part["text"].strip() for part in texts), "a text is blank")
        require([result["toolUseId"] for result in results] == unanswered, "results do not match the calls")
        uses = [part["toolUse"] for part in content if "toolUse" in part]
        require(all(isinstance(call["input"], dict) for call in uses), "input is not an object")
        unanswered = [call["toolUseId"] for call in uses]
        seen += unanswered
    require(len(body["messages"]) % 2, "there is nothing to answer")
    require(len(set(seen)) == len(seen), "a call's id is repeated")
    require(not seen or "toolConfig" in body, "tool history without toolConfig")


class BedrockProvider(Provider):
    content_type = "application/vnd.amazon.eventstream"

    def __init__(self):
        super().__init__(lambda body: answer(block(0, text="Hello there.")))
        self.env = {"RUNFEED_MODEL": "bedrock:test.model-v1:0", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.origin}

    def check(self, body):
        check_converse(body)
