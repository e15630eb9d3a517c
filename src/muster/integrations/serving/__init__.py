"""What Deployments, StatefulSets and LeaderWorkerSets share. Each is the parent of its pods."""
