"""Records as the HTTP API shows them."""

from runfeed.core.codec import Json
from runfeed.core.messages import Message, for_client
from runfeed.core.records import Head, Prompt, Run, Scope, Snapshot


def run(scope: Scope, record: Run, text: str) -> Json:
    view = {"id": record.id, "sessionId": scope.session_id, "text": text, "state": record.state}
    later = {"attempt": record.attempt, "lastSeq": record.last_seq, "error": record.error, "usage": record.usage}
    return view | {key: value for key, value in later.items() if value is not None}


def queue(scope: Scope, snapshot: Snapshot) -> list[Json]:
    return [{"id": item.id, **_text(scope, item.prompt), "held": item.held} for item in snapshot.queue]


def status(scope: Scope, head: Head, snapshot: Snapshot, active: Run | None) -> Json:
    return {
        "version": head.version,
        "activeRun": active and {"id": active.id, **_text(scope, active.prompt)},
        "queue": queue(scope, snapshot),
        "approvals": snapshot.approvals,
    }


def message(scope: Scope, stored: Message) -> Json:
    return for_client(stored) | _rest(scope, stored.get("blob"))


def _text(scope: Scope, prompt: Prompt) -> Json:
    return {"text": prompt.text, **_rest(scope, prompt.blob)}


def _rest(scope: Scope, blob: str | None) -> Json:
    return {"truncated": True, "url": f"/v1/sessions/{scope.session_id}/blobs/{blob}"} if blob else {}
