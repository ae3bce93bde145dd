"""SuperSuit's names, thin, over the rest of the package."""
