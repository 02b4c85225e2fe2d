"""The unexpected exceptions of an agent and its tools, which the runtime only logs."""

import logging
from collections.abc import Callable
from contextvars import ContextVar

from runfeed.logs import logger
from runfeed.runtime import outcomes

# Set for a worker, whose agent's tasks and threads inherit it.
on_crash: ContextVar[Callable[[BaseException], None] | None] = ContextVar("runfeed_on_crash", default=None)


class _Listener(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        report, error = on_crash.get(), record.exc_info[1] if record.exc_info else None
        if report and error is not None and outcomes.raised(error).event["code"] == "agent_error":
            report(error)
        return True


logger.addFilter(_Listener())
