"""Modifiers that change observations, by family."""
