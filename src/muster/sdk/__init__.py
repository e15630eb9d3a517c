"""Submitting jobs from Python. `muster` itself exports the names that users need."""
