"""A run: its plan, its record and name, and a job for each fold."""
