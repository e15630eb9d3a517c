"""What `muster run` sends with a job: a folder, a script, or secret values."""
