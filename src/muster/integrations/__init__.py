"""The kinds of job. Each folder is one integration, and `registry` lists them.

All is pure, except for each integration's `controllers`.
"""
