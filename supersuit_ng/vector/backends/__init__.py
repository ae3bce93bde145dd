"""Getting commands to shards: in this process, on worker processes or on Ray."""
