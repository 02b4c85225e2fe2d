"""Writing to the bucket."""

from collections.abc import Iterable, Iterator
from typing import Any

from botocore.handlers import add_expect_header

from runfeed.core.records import FORMAT, Page, Scope
from runfeed.storage.failures import Contended
from runfeed.storage.reading.objects import ObjectReader


class Objects(ObjectReader):
    def __init__(self, client: Any, bucket: str) -> None:
        super().__init__(client, bucket)
        # Otherwise each put waits a round trip for "100 Continue" before it sends its body.
        client.meta.events.unregister("before-call.s3", add_expect_header)

    def put(self, scope: Scope, path: str, data: bytes, parsed: Page | None = None) -> None:
        self._client.put_object(
            Bucket=self._bucket, Key=f"{scope.key}/{path}", Body=data, Metadata={"format": str(FORMAT)}
        )
        if parsed:
            self._remember(f"{scope.key}/{path}", parsed, len(data))

    def delete(self, scope: Scope, paths: Iterable[str]) -> None:
        self._delete([f"{scope.key}/{path}" for path in paths])

    def purge(self, scope: Scope) -> Iterator[None]:
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=f"{scope.key}/"):
            self._delete([entry["Key"] for entry in page.get("Contents", ())])
            yield

    def _delete(self, keys: list[str]) -> None:
        with self._lock:
            for key in keys:
                self._cache.pop(key, None)
        if keys:
            request = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            if self._client.delete_objects(Bucket=self._bucket, Delete=request).get("Errors"):
                raise Contended("some objects were not deleted")
