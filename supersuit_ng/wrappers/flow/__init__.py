"""Flow wrappers, which need the env itself or all agents at once: base classes, then one each."""
