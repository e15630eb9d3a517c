"""Kueue's visibility API: the jobs that wait in a queue, with their places in line."""
