"""A session in memory, changed by the pure rules alone."""

from hypothesis import HealthCheck, settings

from runfeed.core import lifecycle, pages
from runfeed.core.codec import loads
from runfeed.core.draft import Draft
from runfeed.core.records import Head, Page, Snapshot
from runfeed.settings import Settings

quick = settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


class Memory:
    def __init__(self, **bounds):
        self.settings, self.head, self.snapshot = Settings(**bounds), Head(), Snapshot()
        self.states, self.objects, self.reads = {}, {}, 0

    def change(self, apply):
        draft = Draft(self.head, lambda: self.snapshot, self.settings, now=1, retry=False)
        result = apply(draft)
        lifecycle.go_on(draft)
        if draft.snapshot_changed:
            pages.seal(draft)
        if draft.changed:
            self.head, self.snapshot = draft.head.model_copy(update={"version": draft.version}), draft.snapshot
            self.states |= draft.states
            self.objects |= draft.objects
        return result

    def page(self, _scope, name):
        self.reads += 1
        return Page.model_validate(loads(self.objects[f"pages/{name}"]))

    def blob(self, _scope, name):
        return loads(self.objects[f"blobs/{name}"])
