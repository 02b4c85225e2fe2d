"""Reading the sessions table: heads and runs."""

from itertools import islice

from runfeed.core.codec import Json
from runfeed.core.records import Head, Run, Scope
from runfeed.storage.reading.table import TableReader
from runfeed.storage.schema import BY_OWNER
from runfeed.storage.table import from_item, to_item

HEAD = "head"
_PLACEMENT = ("pk", "sk", "lane", "owner")  # attributes that only keys and indexes use


class SessionReader(TableReader):
    def head(self, scope: Scope) -> Head:
        """A session that does not exist has version 0."""
        return Head.model_validate(record_fields(self.get(scope.key, HEAD) or {}))

    def run(self, scope: Scope, run_id: str) -> Run | None:
        item = self.get(scope.key, f"run#{run_id}")
        return Run.model_validate(record_fields(item)) if item else None

    def newest(self, owner: str, limit: int, after: tuple[int, str] | None) -> list[Json]:
        """A user's sessions by last use. `after` is the time and id of the last one that the caller has."""
        options: Json = {"IndexName": BY_OWNER, "ScanIndexForward": False, "Limit": limit}
        if after:
            place = {"pk": Scope(owner, after[1]).key, "sk": HEAD, "owner": owner, "updated": after[0]}
            options["ExclusiveStartKey"] = to_item(place)
        items = self.query(
            "#owner = :owner", {":owner": owner}, ExpressionAttributeNames={"#owner": "owner"}, **options
        )
        return [
            {"id": Scope.parse(item["pk"]).session_id, "title": item["title"], "updatedAt": item["updated"]}
            for item in map(from_item, islice(items, limit))
        ]


def record_fields(item: Json) -> Json:
    return from_item({name: value for name, value in item.items() if name not in _PLACEMENT})
