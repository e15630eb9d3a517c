"""Reconciling one job and its Workload."""
