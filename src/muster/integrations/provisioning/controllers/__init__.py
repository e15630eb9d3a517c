"""The check's reconcilers. Unlike the rest of this integration, they do I/O."""
