"""Simulators that step all their envs at once: a shard for them, and bridges to two kinds."""
