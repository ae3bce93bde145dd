"""What changes: transforms of values and spaces. Nothing here sees an env."""
