"""The one way in which the embedded cluster fails its caller."""


class LocalClusterError(Exception):
    """Its text says what went wrong and what to do, and is fit to show to a person."""
