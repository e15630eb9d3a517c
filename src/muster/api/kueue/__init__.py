"""Kueue's API: its queues, and the Workload, in which muster records every job's admission."""
