"""Reading the bucket. Objects never change, so those that were read or written lately are answered from memory."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from botocore.exceptions import ClientError
from cachetools import LRUCache

from runfeed.core.codec import Json, loads
from runfeed.core.messages import Details, from_format_1
from runfeed.core.records import Chunk, Page, Scope, Snapshot
from runfeed.storage.failures import Missing, error_code

_CACHE_BYTES = 16 * 1024 * 1024

T = TypeVar("T")


class ObjectReader:
    def __init__(self, client: Any, bucket: str) -> None:
        self._client = client
        self._bucket = bucket
        self._cache: LRUCache[str, tuple[object, int]] = LRUCache(_CACHE_BYTES, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, scope: Scope, path: str) -> bytes:
        try:
            data: bytes = self._client.get_object(Bucket=self._bucket, Key=f"{scope.key}/{path}")["Body"].read()
        except ClientError as error:
            if error_code(error) == "NoSuchKey":
                raise Missing(path) from None
            raise
        return data

    def snapshot(self, scope: Scope, name: str | None) -> Snapshot:
        return self._parsed(scope, f"snapshots/{name}", Snapshot.model_validate) if name else Snapshot()

    def page(self, scope: Scope, name: str) -> Page:
        return self._parsed(scope, f"pages/{name}", Page.model_validate)

    def blob(self, scope: Scope, name: str) -> Details:
        return self._parsed(scope, f"blobs/{name}", from_format_1)

    def state(self, scope: Scope, name: str) -> Json:
        return self._parsed(scope, f"states/{name}", dict)

    def lines(self, scope: Scope, chunk: Chunk, after: int) -> list[bytes]:
        """The chunk's events with numbers above `after`."""
        return self.get(scope, f"chunks/{chunk.name}").split(b"\n")[max(after + 1 - chunk.first, 0) :]

    def _parsed(self, scope: Scope, path: str, parse: Callable[[Json], T]) -> T:
        """The result is shared, and must not be changed."""
        key = f"{scope.key}/{path}"
        with self._lock:
            if known := self._cache.get(key):
                return cast(T, known[0])
        data = self.get(scope, path)
        parsed = parse(loads(data))
        self._remember(key, parsed, len(data))
        return parsed

    def _remember(self, key: str, parsed: object, size: int) -> None:
        if size <= _CACHE_BYTES // 2:
            with self._lock:
                self._cache[key] = (parsed, size + 1024)
