"""Kubernetes' built-in kinds and value types, as far as muster reads them."""
