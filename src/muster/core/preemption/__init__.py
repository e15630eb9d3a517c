"""Choosing the victims that must make room for a pending gang."""
