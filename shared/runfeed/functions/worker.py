"""The worker function. It has no URL, and is the only one that runs agent code."""

import os
import sys
from collections.abc import Callable

from aws_lambda_powertools.utilities.typing import LambdaContext

from runfeed.core.codec import Json
from runfeed.core.records import Job
from runfeed.logs import logger
from runfeed.runtime.context import Agent
from runfeed.runtime.watchdog import Watchdog
from runfeed.runtime.worker import Worker
from runfeed.storage.writing.platform import Platform


def create(platform: Platform, agent: Agent, watchdog: Watchdog | None = None) -> Callable[[Json, LambdaContext], None]:
    worker = Worker(platform, agent, watchdog)

    def handler(event: Json, context: LambdaContext) -> None:
        deadline = platform.clock.now() + context.get_remaining_time_in_millis()
        try:
            with platform.clock.postponing():  # tidying up, so that it does not come between two turns
                worker.work(Job(event["session"], event["run"], event.get("snapshot")), deadline)
        finally:
            if worker.stuck:
                logger.warning("Agent code would not stop, so this process ends", run=event["run"])
                sys.stdout.flush()
                os._exit(0)

    return handler
