"""Kubernetes' own `batch/v1` Job."""
