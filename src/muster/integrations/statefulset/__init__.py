"""StatefulSets that have a queue label. Each is one job, which starts whole."""
