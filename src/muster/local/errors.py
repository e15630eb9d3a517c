"""The error with which the local cluster fails."""


class LocalClusterError(Exception):
    """Its text says what went wrong and what to do, and is fit to show to a person."""
