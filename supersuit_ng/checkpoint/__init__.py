"""Saving, loading and freezing what wrappers have learned."""
