"""The next action for one Workload and its job, as in Kueue's `jobframework` reconciler."""
