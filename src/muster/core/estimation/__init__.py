"""Expected starts, found by running a copy of the scheduler on a virtual clock."""
