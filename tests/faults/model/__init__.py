"""Kubernetes in memory and on a virtual clock, for the real controller to be run against.

It models only what the scenarios need. `chaos.py` runs them on a real control plane.
"""
