"""Where jobs run: in worker processes here, or on Slurm."""
