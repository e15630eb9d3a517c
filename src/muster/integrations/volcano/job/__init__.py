"""Volcano's Job, `batch.volcano.sh/v1alpha1`."""
