"""Logs for a person at a terminal."""

import os
from typing import Any

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter

from runfeed.logs import logger, private_fields_shown
from runfeed.settings import Settings

# What Powertools adds for CloudWatch's sake.
_UNSHOWN = ("location", "service", "cold_start", "function_", "exception", "stack_trace", "sampling_rate")


class Plain(LambdaPowertoolsFormatter):
    def serialize(self, log: Any) -> str:
        head = [str(log.pop(name, "")) for name in ("timestamp", "level", "message")]
        fields = [f"{name}={value!r}" for name, value in log.items() if not name.startswith(_UNSHOWN)]
        return "\n".join(filter(None, [" ".join(head + fields), log.get("exception")]))


def configure(settings: Settings) -> None:
    if settings.dev_logs == "text":
        os.environ.setdefault("POWERTOOLS_METRICS_DISABLED", "true")
        private_fields_shown.add("provider_message")
        logger.registered_handler.setFormatter(Plain(datefmt="%H:%M:%S", serialize_stacktrace=False))
