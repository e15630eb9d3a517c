"""JobSet: batch Jobs that start, fail and restart together."""
