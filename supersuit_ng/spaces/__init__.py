"""Facts about spaces and their values. Imports nothing else of this package."""
