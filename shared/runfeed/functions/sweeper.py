"""The sweeper function, which runs on a schedule."""

from collections.abc import Callable

from aws_lambda_powertools.utilities.typing import LambdaContext

from runfeed.core.codec import Json
from runfeed.logs import count
from runfeed.runtime.sweep import sweep
from runfeed.storage.writing.platform import Platform


def create(platform: Platform) -> Callable[[Json, LambdaContext], Json]:
    def handler(event: Json, context: LambdaContext) -> Json:
        # The second half of the time is for finishing what was begun in the first.
        counts = sweep(platform, platform.clock.now() + context.get_remaining_time_in_millis() // 2)
        count("sweeper", **counts)
        return dict(counts)

    return handler
