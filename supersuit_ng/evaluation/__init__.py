"""Playing an exact number of episodes."""
