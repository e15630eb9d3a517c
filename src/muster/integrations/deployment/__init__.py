"""Deployments that have a queue label. Each of their pods is a job."""
