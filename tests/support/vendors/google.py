"""The Gemini API's streamGenerateContent."""

import base64
import json

from tests.support.provider import KEY, Refusal, require
from tests.support.vendors.shared import OUTPUT_TOKENS, Piece, Vendor, fresh, without

REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL"}
STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
# What Google tells clients to send for a call that it did not sign. Its SDK sends it in base64.
SKIP = "skip_thought_signature_validator"
SKIPS = (SKIP, base64.urlsafe_b64encode(SKIP.encode()).decode())


def result_text(response):
    """A response must be an object, so clients wrap plain text in one."""
    match list(response.items()):
        case [("return_value" | "output" | "result" | "error", str(text))]:
            return text
    return json.dumps(response)


def part_piece(role, part):
    signature = part.get("thoughtSignature")
    piece = Piece(role, "other", part, signature=None if signature in SKIPS else signature)
    if "text" in part:
        piece.kind, piece.text = "thinking" if part.get("thought") else "text", part["text"]
    elif "functionCall" in part:
        piece.kind = "call"
    elif "functionResponse" in part:
        piece.kind, piece.text = "result", result_text(part["functionResponse"]["response"])
    return piece


def having(field, content):
    return [part for part in content["parts"] if field in part]


def grounding(answer):
    segment = {"startIndex": 0, "endIndex": len(answer.text.encode()), "text": answer.text}
    return {
        "webSearchQueries": ["a query"],
        "groundingChunks": [{"web": {"uri": url, "title": title}} for url, title in answer.sources],
        "groundingSupports": [{"segment": segment, "groundingChunkIndices": list(range(len(answer.sources)))}],
    }


class Google(Vendor):
    spec = "google:gemini-3.8-flash"
    route = ":streamGenerateContent"
    reasons = REASONS
    # Gemini has no ping, and its SDK takes an SSE comment for broken JSON. A blank line is all that it passes over.
    keep_alive = b"\r\n"
    key_headers = ("x-goog-api-key",)
    no_key_status = 403
    too_long = "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576)."

    def variables(self):
        return {"GOOGLE_GEMINI_BASE_URL": self.origin, "GOOGLE_API_KEY": KEY}

    def pieces(self, body):
        for tool in body.get("tools", ()):
            yield from (Piece("tools", "tool", spec, spec["name"]) for spec in tool.get("functionDeclarations", ()))
            yield from (Piece("tools", "tool", tool, name) for name in without(tool, "functionDeclarations"))
        yield from (part_piece("system", part) for part in body.get("systemInstruction", {}).get("parts", ()))
        for i, content in enumerate(body["contents"]):
            for part in content["parts"]:
                piece = part_piece("assistant" if content.get("role") == "model" else "user", part)
                piece.message = i
                yield piece

    def max_tokens(self, body):
        return body.get("generationConfig", {}).get("maxOutputTokens")

    def check(self, body):
        contents = body["contents"]
        require(contents, "contents is not specified")
        for i, content in enumerate(contents):
            require(content.get("role", "user") in ("user", "model"), "Please use a valid role: user, model.")
            require(content.get("parts"), f"contents[{i}].parts: contents.parts must not be empty.")
            for j, part in enumerate(content["parts"]):
                # Gemini itself ends an answer with an empty text that carries the signature.
                filled = any(value != "" for value in without(part, "thought").values())
                require(filled, f"contents[{i}].parts[{j}].data: required oneof field 'data' must be initialized")
        require(all(signature in self.issued for signature in self.reasoning(body)), "Corrupted thought signature.")
        self.check_calls(contents)

    def check_calls(self, contents):
        nothing = {"parts": []}
        for before, after in zip([nothing, *contents], [*contents, nothing], strict=True):
            require(
                len(having("functionCall", before)) == len(having("functionResponse", after)),
                "Please ensure that the number of function response parts is equal to the number of function call "
                "parts of the function call turn.",
            )
        # The current turn is what follows the user's last message that is not a function response.
        for content in reversed(contents):
            if content.get("role") != "model" and not having("functionResponse", content):
                break
            calls = having("functionCall", content)
            signed = not calls or calls[0].get("thoughtSignature")
            require(signed, "Function call is missing a thought_signature in functionCall parts.")

    def stream(self, body, answer):
        usage = self.usage(body)
        head = {"responseId": fresh(""), "modelVersion": self.spec.partition(":")[2]}
        counts = {"promptTokenCount": usage.total, "totalTokenCount": usage.total}

        def chunk(*parts, **fields):
            content = {"content": {"role": "model", "parts": list(parts)}} if parts else {}
            return head | {"candidates": [{"index": 0, **content, **fields}], "usageMetadata": counts}

        if answer.thinking:
            yield chunk({"text": answer.thinking, "thought": True})
        yield from answer.text_items(lambda text: chunk({"text": text}))
        # Calls come whole. The first carries the signature, whether or not any thinking is shown.
        for i, (name, arguments) in enumerate(answer.calls):
            signature = {} if i else {"thoughtSignature": self.sign()}
            yield chunk({"functionCall": {"id": fresh(""), "name": name, "args": arguments}, **signature})
        last = {"text": ""}
        if answer.thinking is not None and not answer.calls:
            last["thoughtSignature"] = self.sign()
        parts = [last] if answer.reason in ("STOP", "MAX_TOKENS") else []
        sources = {"groundingMetadata": grounding(answer)} if answer.sources else {}
        final = {"candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": usage.total + OUTPUT_TOKENS}
        if usage.read:
            final["cachedContentTokenCount"] = usage.read
        yield chunk(*parts, finishReason=answer.reason, **sources) | {"usageMetadata": counts | final}

    def refusal(self, status, message, code=None, param=None, headers=None):
        """`code` replaces the error's status name. Google names no parameter and sends no request id."""
        name = code or STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return Refusal(status, message, headers or {}, {"error": {"code": status, "message": message, "status": name}})

    def stream_error(self, kind):
        """Plain JSON, and not an event."""
        details = {"overloaded": (503, "The model is overloaded."), "invalid": (400, "Invalid argument.")}[kind]
        return json.dumps(self.refusal(*details).body, indent=2).encode() + b"\n"
