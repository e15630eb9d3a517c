"""What stands in for Slurm inside a script's pods.

These files are sent with the job, and run by the image's own Python. So they use only the standard
library of Python 3.8, and import each other by relative names.
"""
