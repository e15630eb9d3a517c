"""The admitted workloads, and the quota that they use. Kueue has this in `pkg/cache/scheduler`."""
