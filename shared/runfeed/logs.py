"""Logs and metrics. They hold ids, states and counts, and never a prompt or a secret."""

import os

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

logger = Logger(service="runfeed")

# Fields that can quote a prompt. They are logged only where `runfeed dev` adds them here, for its own console.
private_fields_shown: set[str] = set()


def count(service: str, **counts: int) -> None:
    metrics = EphemeralMetrics(service=service, namespace=os.environ.get("POWERTOOLS_METRICS_NAMESPACE", "runfeed"))
    for name, value in counts.items():
        metrics.add_metric(name=name, unit=MetricUnit.Count, value=value)
    metrics.flush_metrics()
