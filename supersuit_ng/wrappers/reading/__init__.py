"""The one place where an env's results are interpreted. Whatever steps an env does it here.

A reader gives what a conforming env would have given, or raises an error that names the cause.
`spaces/fitting.py` and `spaces/masks.py` decide the same for single values.
"""
