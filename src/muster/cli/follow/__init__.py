"""Following jobs as they run: their state, and their logs."""
