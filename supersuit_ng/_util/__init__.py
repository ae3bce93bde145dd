"""Argument checks, agent names, seeds and optional imports. Imports nothing else of ours."""
