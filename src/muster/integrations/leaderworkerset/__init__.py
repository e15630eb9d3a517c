"""LeaderWorkerSets that have a queue label. Each group of a leader and its workers is a job."""
