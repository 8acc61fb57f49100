"""Gymnasium and Atari: making an environment, checking it, and stepping it in Python."""
