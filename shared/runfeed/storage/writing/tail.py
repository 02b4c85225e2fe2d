"""The tail table: the slots of live runs."""

from botocore.exceptions import ClientError

from runfeed.core.records import FORMAT, Scope, Slot
from runfeed.storage.failures import error_code
from runfeed.storage.reading.tail import TailReader, slot_key
from runfeed.storage.schema import TTL_ATTRIBUTE
from runfeed.storage.table import to_item
from runfeed.storage.writing.table import Table

KEPT_SECONDS = 7 * 24 * 3600


class Tail(TailReader, Table):
    def put(self, scope: Scope, run_id: str, slot: Slot) -> bool:
        """Whether this slot is now stored. False means that another writer got there first: this is the fence."""
        fields = {name: value for name, value in slot._asdict().items() if value and name != "lines"}
        expires = slot.at // 1000 + KEPT_SECONDS
        item = to_item(
            {"pk": scope.key, "sk": slot_key(run_id, slot.first), "format": FORMAT, TTL_ATTRIBUTE: expires, **fields}
        )
        if slot.lines:
            item["lines"] = {"B": slot.lines}
        try:
            self.client.put_item(TableName=self.name, Item=item, ConditionExpression="attribute_not_exists(sk)")
        except ClientError as error:
            if error_code(error) != "ConditionalCheckFailedException":
                raise
            # After a lost reply boto3 sends the put again, and it fails against itself.
            stored = self.slot(scope, run_id, slot.first, consistent=True)
            return stored is not None and stored.token == slot.token
        return True
