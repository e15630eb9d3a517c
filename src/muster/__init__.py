"""Muster queues, places and runs ML batch jobs on Kubernetes."""

__version__ = "0.1.0"
