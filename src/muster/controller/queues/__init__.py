"""Reconciling the status of queues and cohorts."""
