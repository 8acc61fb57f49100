"""Runs a task's own Python on stand-ins for numbers, to record what it does."""

from es_mpi.tasks.tracing import functions as functions  # it fills the table of numpy's functions
