"""Counting the devices of Dynamic Resource Allocation as room on the nodes."""
