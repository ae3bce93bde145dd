"""Many envs: the shards that step them, the backends that carry requests, the vector envs."""
