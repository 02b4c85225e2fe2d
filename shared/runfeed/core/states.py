"""The names of a run's states. `lifecycle` has the rules."""

from typing import Literal

State = Literal["queued", "pending", "running", "succeeded", "failed", "cancelled", "interrupted", "withdrawn"]

# How the active run was asked to end: at once by Stop or a preempting prompt, or at its next step by a steering one.
Stop = Literal["steer", "preempt", "stop"]
