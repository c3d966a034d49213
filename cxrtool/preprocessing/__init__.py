"""Stored pixels to a network's input, and frozen features, each cached a shard at a time."""
