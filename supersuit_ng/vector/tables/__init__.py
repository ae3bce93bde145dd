"""How agents' values are laid out in batches."""
