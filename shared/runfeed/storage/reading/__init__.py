"""The half of storage that only reads. The history and stream functions are given nothing else of a session."""
