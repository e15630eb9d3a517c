"""What one pending gang could get now: its flavors, its nodes and any victims."""
