"""What runs where the envs live: the shard, its commands, and a runner for each API."""
