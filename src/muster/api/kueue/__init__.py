"""Kueue's API: its queues, and the Workload, which is muster's ledger for every kind of job."""
