"""Serving and registering the admission webhook."""
