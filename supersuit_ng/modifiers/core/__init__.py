"""The `Modifier` base classes, and the machinery that runs each agent's copies of them."""
