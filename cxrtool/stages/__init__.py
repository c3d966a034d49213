"""The steps of a study. Each reads the workspace, builds what it lacks, and returns plain data."""
