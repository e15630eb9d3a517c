"""How long the core takes to decide, on a large cluster with a long backlog."""
