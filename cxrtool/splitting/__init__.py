"""Which images go together and which are tested: groups, near-duplicates, folds, and overlap between datasets."""
