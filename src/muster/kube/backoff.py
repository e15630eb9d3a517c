"""How long to wait before trying again."""

FIRST = 0.05
LONGEST = 3.0  # seconds, not minutes: work should resume soon after an outage ends


def backoff(failures: int) -> float:
    """The seconds to wait after this many failures in a row."""
    return min(FIRST * 2.0 ** min(failures - 1, 16), LONGEST)
