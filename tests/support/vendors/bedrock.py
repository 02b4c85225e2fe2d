"""Claude on Amazon Bedrock's ConverseStream."""

import json
from itertools import count

from tests.support.bedrock import BedrockProvider, block, check_converse, event, exception, use
from tests.support.provider import Invalid, Refusal, require
from tests.support.vendors.shared import OUTPUT_TOKENS, REQUEST_ID, Claude, Piece, as_json, fresh, halves

REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "filtered": "content_filtered",
    "malformed": "malformed_tool_use",
}
ERROR_TYPES = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def block_piece(role, part):
    match part:
        case {"toolSpec": {"name": name}} | {"systemTool": {"name": name}}:
            return Piece(role, "tool", part, name)
        case {"text": text}:
            return Piece(role, "text", part, text)
        case {"citationsContent": {"content": content}}:
            return Piece(role, "text", part, "".join(item["text"] for item in content))
        case {"reasoningContent": reasoning}:
            thought = reasoning.get("reasoningText") or {"text": "", "signature": reasoning["redactedContent"]}
            return Piece(role, "thinking", part, thought["text"], signature=thought.get("signature"))
        case {"toolUse": {"toolUseId": id}}:
            return Piece(role, "call", part, id=id)
        case {"toolResult": {"toolUseId": id, "content": content}}:
            texts = [json.dumps(item["json"]) if "json" in item else item.get("text", "") for item in content]
            return Piece(role, "result", part, "".join(texts), id)
    return Piece(role, "other", part)


class Bedrock(Claude):
    spec = "bedrock:us.anthropic.claude-sonnet-5-5"
    route = "/converse-stream"
    reasons = REASONS
    keep_alive = None
    no_key_status = 403
    content_type = BedrockProvider.content_type
    too_long = "Input is too long for requested model."

    def variables(self):
        """No key: requests are signed with the dummy AWS credentials that every test has."""
        return {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.origin}

    def pieces(self, body):
        groups = [(-1, "tools", body.get("toolConfig", {}).get("tools", ())), (-1, "system", body.get("system", ()))]
        groups += [(i, message["role"], message["content"]) for i, message in enumerate(body["messages"])]
        pieces = []
        for i, role, parts in groups:
            for j, part in enumerate(parts):
                if "cachePoint" in part:
                    require(pieces, "There is nothing available to cache before this cache point.")
                    pieces[-1].cache_point = True
                else:
                    pieces.append(block_piece(role, part))
                    pieces[-1].message, pieces[-1].position = i, j
        return pieces

    def max_tokens(self, body):
        return body.get("inferenceConfig", {}).get("maxTokens")

    def options(self, body):
        choice = next(iter(body.get("toolConfig", {}).get("toolChoice", ())), "auto")
        fields = body.get("additionalModelRequestFields", {})
        return {"tool_choice": {"type": choice}, **body.get("inferenceConfig", {}), **fields}

    def check(self, body):
        check_converse(body)
        # botocore's validator, which `check_converse` uses, skips upper limits.
        too_long = any(len(piece.id or "") > 64 for piece in self.pieces(body))
        require(
            not too_long, "toolUseId failed to satisfy constraint: Member must have length less than or equal to 64"
        )
        try:
            super().check(body)
            self.check_betas(body, self.options(body).get("anthropic_beta", ()))
        except Invalid as error:
            raise Invalid(f"The model returned the following errors: {error}") from None

    def stream(self, body, answer):
        usage = self.usage(body)
        yield event("messageStart", role="assistant")
        yield from self.blocks(body, answer)
        reason = "tool_use" if answer.calls and answer.reason == "end_turn" else answer.reason
        yield event("messageStop", stopReason=reason)
        counts = {
            "inputTokens": usage.uncached,
            "cacheReadInputTokens": usage.read,
            "cacheWriteInputTokens": usage.written,
            "outputTokens": OUTPUT_TOKENS,
            "totalTokens": usage.total + OUTPUT_TOKENS,
        }
        yield event("metadata", usage=counts, metrics={"latencyMs": 1})

    def blocks(self, body, answer):
        indexes = count()
        if answer.thinking is not None:
            index = next(indexes)
            yield block(index, reasoningContent={"text": answer.thinking})
            yield block(index, reasoningContent={"signature": self.sign_thinking(body, answer.thinking)})
            yield event("contentBlockStop", contentBlockIndex=index)
        if answer.deltas:
            index = next(indexes)
            yield from answer.text_items(lambda text: block(index, text=text))
            for url, title in answer.sources:
                yield block(index, citation={"title": title, "location": {"web": {"url": url}}})
            yield event("contentBlockStop", contentBlockIndex=index)
        for name, arguments in answer.calls:
            yield from use(next(indexes), fresh("tooluse_"), name, *halves(as_json(arguments)))

    def refusal(self, status, message, code=None, param=None, headers=None):
        """`code` replaces the exception's name. Bedrock names no parameter."""
        kind = code or ERROR_TYPES.get(status, "InternalServerException" if status >= 500 else "ValidationException")
        headers = {"x-amzn-RequestId": REQUEST_ID, "x-amzn-ErrorType": kind, **(headers or {})}
        return Refusal(status, message, headers, {"message": message})

    def stream_error(self, kind):
        return {
            "overloaded": exception("serviceUnavailableException", "Bedrock is unable to process your request."),
            "invalid": exception("validationException", "Invalid request."),
        }[kind]
