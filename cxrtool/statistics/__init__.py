"""Intervals, comparisons, calibration, thresholds, confounds and shortcut baselines: pure functions of arrays."""

ALPHA = 0.05
