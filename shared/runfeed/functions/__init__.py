"""The two functions that have no URL."""
