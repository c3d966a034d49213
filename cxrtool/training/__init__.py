"""Backend set-up, the epoch loop, checkpoints, heads, and where jobs run."""
