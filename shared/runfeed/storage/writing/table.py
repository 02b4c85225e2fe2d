"""The writes that both tables need."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from runfeed.core.codec import Json
from runfeed.storage.failures import Contended, error_code
from runfeed.storage.reading.table import TableReader

_CONFLICT_SECONDS = 5
_BATCH_ITEMS = 25


class Table(TableReader):
    def update(self, pk: str, sk: str, update: Json) -> Json | None:
        """The item's attributes if the update asks for them, or None if its condition failed."""
        for _ in self.clock.tries(_CONFLICT_SECONDS):
            try:
                return dict(self.client.update_item(**self.at(pk, sk), **update).get("Attributes", {}))
            except ClientError as error:
                if error_code(error) == "ConditionalCheckFailedException":
                    return None
                if error_code(error) != "TransactionConflictException":  # which boto3 does not retry
                    raise
        raise Contended("transactions kept an item locked")

    def purge(self, pk: str, keep: str | None = None) -> Iterator[None]:
        """Deletes a partition but for one item, pausing after each batch so that the caller can watch its time."""
        batch: list[Json] = []
        for key in self.query("pk = :pk", {":pk": pk}, ProjectionExpression="pk, sk", ConsistentRead=True):
            if key["sk"]["S"] != keep:
                batch.append({"DeleteRequest": {"Key": key}})
            if len(batch) == _BATCH_ITEMS:
                self._write_all(batch)
                batch = []
                yield
        if batch:
            self._write_all(batch)

    def _write_all(self, batch: list[Json]) -> None:
        left = {self.name: batch}
        for _ in self.clock.tries(_CONFLICT_SECONDS):
            left = self.client.batch_write_item(RequestItems=left).get("UnprocessedItems")
            if not left:
                return
        raise Contended("a batch was left unprocessed")
