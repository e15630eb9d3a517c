"""The part of the Trainer integration that does I/O."""
