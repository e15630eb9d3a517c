"""Talking to the API server. Nothing here knows of jobs."""
