"""The half of storage that writes. Each class adds to its counterpart in `reading`."""
