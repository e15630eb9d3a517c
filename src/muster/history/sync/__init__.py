"""Keeping the history up with the cluster, which the leader does."""
