"""Nodes that run each pod's commands as processes on this machine."""
