"""What a job's volume claims ask of its nodes, as kube-scheduler's volume plugins see it."""
