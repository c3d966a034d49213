"""Intervals, significance, confounds and shortcut baselines: pure functions of arrays."""
