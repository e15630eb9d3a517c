"""Running a script that was written for Slurm's `sbatch`."""
