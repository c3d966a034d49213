"""Sources to samples to shards."""
