"""Replaying a trace of jobs through the real scheduler, on a virtual clock. Pure."""
