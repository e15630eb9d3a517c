"""Kubeflow's training jobs. `job.TrainingJob` is what they share, and each kind is one module."""
