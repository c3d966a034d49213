"""The workspace: folders named by the hash of what made them, and the HDF5 shards inside them."""
