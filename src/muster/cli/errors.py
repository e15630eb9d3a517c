"""The error with which a command fails."""


class CommandError(Exception):
    """Its text says what is wrong and what to do, and is fit to show to a person."""
