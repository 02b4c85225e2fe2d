"""Makes any text fit to send to a provider."""

CUT = "\n[... {} bytes left out ...]\n"


def well_formed(text: str) -> str:
    """Join surrogate pairs that were streamed apart, and replace the lone ones, which providers refuse."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def weight(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a text within `limit` bytes, and say how much is missing."""
    if weight(text) <= limit:
        return text
    data = well_formed(text).encode()
    half = max(1, (limit - len(CUT) - 10) // 2)
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return head + CUT.format(len(data) - 2 * half) + tail
