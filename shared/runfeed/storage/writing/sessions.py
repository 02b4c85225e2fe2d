"""The sessions table: heads, runs, and each user's count of active runs."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from botocore.exceptions import ClientError

from runfeed.core.codec import Json
from runfeed.core.draft import Draft
from runfeed.core.records import Head, Run, Scope
from runfeed.storage.failures import error_code
from runfeed.storage.reading.sessions import HEAD, SessionReader, record_fields
from runfeed.storage.schema import BY_DUE
from runfeed.storage.table import assignments, attribute, conditions, to_item
from runfeed.storage.writing.table import Table

LANES = 8  # partitions of the index of due times, which every lease renewal writes to

# `work` holds active runs and tombstones by due time; `age` holds live sessions by their last use.
Lane = Literal["work", "age"]
Commit = Literal["committed", "raced", "too_many_runs"]

_NOT_A_RACE = frozenset(("ValidationError", "ThrottlingError", "ProvisionedThroughputExceeded"))


class Due(NamedTuple):
    scope: Scope
    run_id: str | None  # None for the head


class Sessions(SessionReader, Table):
    def commit(self, scope: Scope, draft: Draft) -> Commit:
        """One transaction. `raced` may also be this very transaction, sent again after a lost reply."""
        version_is_as_read = conditions(version=draft.before.version or None)
        id_is_unspent = conditions(sk=None)
        writes = [{"Put": {"TableName": self.name, "Item": _head_item(scope, draft.head), **version_is_as_read}}]
        for run in draft.claims.values():
            item = to_item({"pk": scope.key, "sk": f"run#{run.id}", **_with_lane(scope, dict(run))})
            writes.append({"Put": {"TableName": self.name, "Item": item, **id_is_unspent}})
        for run_id, update in draft.updates.items():
            change = assignments(conditions(state=update.expect), _with_lane(scope, update.fields))
            writes.append({"Update": {**self.at(scope.key, f"run#{run_id}"), **change}})
        newly_active = (draft.head.active is not None) - (draft.before.active is not None)
        if newly_active:
            writes.append({"Update": self._count_active(scope, newly_active, draft.settings.user_runs)})
        try:
            self.client.transact_write_items(TransactItems=writes)
        except ClientError as error:
            if error_code(error) not in ("TransactionCanceledException", "TransactionInProgressException"):
                raise
            reasons = [reason.get("Code") or "None" for reason in error.response.get("CancellationReasons", [])]
            if not _NOT_A_RACE.isdisjoint(reasons):
                raise
            only_the_count = reasons == ["None"] * (len(writes) - 1) + ["ConditionalCheckFailed"]
            return "too_many_runs" if newly_active > 0 and only_the_count else "raced"
        return "committed"

    def _count_active(self, scope: Scope, change: int, limit: int) -> Json:
        update: Json = {
            **self.at(scope.owner, "active"),
            "UpdateExpression": "ADD runs :change",
            "ExpressionAttributeValues": {":change": attribute(change)},
        }
        if change > 0:
            update["ConditionExpression"] = "attribute_not_exists(runs) OR runs < :limit"
            update["ExpressionAttributeValues"][":limit"] = attribute(limit)
        return update

    def update_run(self, scope: Scope, run_id: str, expect: Json, **fields: object) -> bool:
        return self.update(scope.key, f"run#{run_id}", assignments(conditions(**expect), fields)) is not None

    def begin_attempt(self, scope: Scope, run_id: str, expect: Json, **fields: object) -> Run | None:
        update = assignments(conditions(**expect), fields, increment="attempt")
        item = self.update(scope.key, f"run#{run_id}", {**update, "ReturnValues": "ALL_NEW"})
        return Run.model_validate(record_fields(item)) if item else None

    def schedule_purge(self, scope: Scope, tombstone: Head, due: int | None) -> None:
        fields = {**_with_lane(scope, {"due": due}), "deleted": tombstone.deleted}
        self.update(scope.key, HEAD, assignments(conditions(deleted=tombstone.deleted), fields))

    def due(self, lane: Lane, shard: int, until: int) -> Iterator[Due]:
        """What the index shows, which may be out of date."""
        values = {":lane": f"{lane}-{shard}", ":until": until}
        for item in self.query("lane = :lane AND due <= :until", values, IndexName=BY_DUE):
            yield Due(Scope.parse(item["pk"]["S"]), item["sk"]["S"].partition("#")[2] or None)


def _lane(lane: Lane, scope: Scope) -> str:
    return f"{lane}-{zlib.crc32(scope.key.encode()) % LANES}"


def _with_lane(scope: Scope, fields: Mapping[str, object]) -> Mapping[str, object]:
    if "due" not in fields:
        return fields
    return {**fields, "lane": None if fields["due"] is None else _lane("work", scope)}


def _head_item(scope: Scope, head: Head) -> Json:
    fields = {"pk": scope.key, "sk": HEAD, **dict(head)}
    if head.deleted:
        return to_item(_with_lane(scope, fields))
    listed = None if head.title is None else scope.owner
    return to_item({**fields, "owner": listed, "lane": _lane("age", scope), "due": head.updated})
