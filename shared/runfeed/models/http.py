"""The HTTP client for the requests that runfeed sends to a model itself."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from runfeed.models import failures
from runfeed.settings import MIB


def new_client(_key: str = "") -> httpx.AsyncClient:
    """It has no read timeout, since `RemoteModel` limits silence."""
    return httpx.AsyncClient(timeout=httpx.Timeout(None, connect=10), limits=httpx.Limits(keepalive_expiry=55))


@contextmanager
def transport_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
        raise failures.unreachable() from None
    except httpx.RequestError:
        raise failures.cut_off() from None


async def read_text(response: httpx.Response) -> str:
    body = bytearray()
    async for data in response.aiter_bytes():
        body += data
        if len(body) > 8 * MIB:
            break
    return body.decode("utf-8-sig", "replace")
