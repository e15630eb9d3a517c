"""The Workload of a job of any kind: building it from the job, and reading it for the core."""
