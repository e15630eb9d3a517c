"""The error for a value that a user wrote and that cannot be used."""

LONGEST_MESSAGE = 2000  # characters


class BadField(ValueError):
    """A value that cannot be used. The message names the field and says how to correct it."""

    def __init__(self, text: str) -> None:
        super().__init__(abridged(text))


def abridged(text: str, longest: int = LONGEST_MESSAGE) -> str:
    """Shorten a message by cutting out its middle.

    A message may quote a name of any length, and is then stored in an object. Its start names the
    field and its end gives the remedy, so both are kept.
    """
    return text if len(text) <= longest else f"{text[: longest // 2]}...{text[-longest // 2 :]}"
