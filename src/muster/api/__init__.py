"""Kubernetes' and Kueue's APIs: their models, and conversion to and from the core's values."""
