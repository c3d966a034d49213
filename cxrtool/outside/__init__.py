"""Models that are trained elsewhere: the folds go out as a table, and their predictions come back as a run."""
