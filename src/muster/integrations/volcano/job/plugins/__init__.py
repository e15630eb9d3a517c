"""Volcano's job plugins, which tell a job's pods about each other."""
