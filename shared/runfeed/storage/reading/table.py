"""The reads that both tables need."""

from collections.abc import Iterator, Mapping
from typing import Any

from runfeed.core.codec import Json
from runfeed.storage.clock import Clock
from runfeed.storage.table import to_item


class TableReader:
    def __init__(self, client: Any, name: str, clock: Clock) -> None:
        self.client = client
        self.name = name
        self.clock = clock

    def at(self, pk: str, sk: str) -> Json:
        return {"TableName": self.name, "Key": {"pk": {"S": pk}, "sk": {"S": sk}}}

    def get(self, pk: str, sk: str, consistent: bool = True) -> Json | None:
        item: Json | None = self.client.get_item(**self.at(pk, sk), ConsistentRead=consistent).get("Item")
        return item

    def query(self, condition: str, values: Mapping[str, object], **options: Any) -> Iterator[Json]:
        request = {"KeyConditionExpression": condition, "ExpressionAttributeValues": to_item(values), **options}
        while True:
            page = self.client.query(TableName=self.name, **request)
            yield from page["Items"]
            if "LastEvaluatedKey" not in page:
                return
            request["ExclusiveStartKey"] = page["LastEvaluatedKey"]
