"""The pending workloads, in order. Kueue has this in `pkg/cache/queue`."""
