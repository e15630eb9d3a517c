"""Kubeflow Trainer 2: TrainJobs, and the runtimes that they are made from."""
