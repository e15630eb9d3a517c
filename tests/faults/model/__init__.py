"""Kubernetes in memory and on a virtual clock, for the real controller to be run against.

It is only as true as it needs to be. The same stories are told on the real thing in `chaos.py`.
"""
