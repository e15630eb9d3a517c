"""The error for a value that a user wrote and that cannot be used."""

LONGEST_MESSAGE = 2000  # characters


class BadField(ValueError):
    """A value that cannot be used. The text names the field, and says what would do."""

    def __init__(self, text: str) -> None:
        super().__init__(abridged(text))


def abridged(text: str, longest: int = LONGEST_MESSAGE) -> str:
    """It may quote a name of any length, and is stored. The field is first, and the remedy last."""
    return text if len(text) <= longest else f"{text[: longest // 2]}...{text[-longest // 2 :]}"
