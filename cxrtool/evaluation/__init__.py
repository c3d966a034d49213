"""Splits, metrics, intervals, significance, duplicates and shortcuts: pure functions of arrays."""
