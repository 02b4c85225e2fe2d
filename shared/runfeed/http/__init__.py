"""The three functions that answer HTTP."""
