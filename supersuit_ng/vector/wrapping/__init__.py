"""Modifiers on a whole vector env: they run in the caller's process, once a step, on all rows."""
