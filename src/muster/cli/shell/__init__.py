"""Talking to a process in a job: `muster exec` and `muster run -it`."""
