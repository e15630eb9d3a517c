"""Measurements of muster, and comparisons with the tools that it replaces."""
