"""The rules of runs, queues, events and pages, as pure functions with no I/O."""
