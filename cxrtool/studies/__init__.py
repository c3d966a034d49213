"""Study files: datasets, and a grid of runs on them."""
