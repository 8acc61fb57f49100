"""Runs a task's own Python on stand-ins for numbers, to record what it does."""
