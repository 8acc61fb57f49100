"""Calls of the user's code that may fail, crash or hang, and of external programs."""
