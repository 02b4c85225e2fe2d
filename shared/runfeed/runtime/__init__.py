"""What a worker does with a run: the lease, the log, steps, and the context that an agent is given."""
