"""What the history raises. It imports no database library, so that any caller can catch these."""


class Unavailable(Exception):
    """The database cannot be used for now. The message says why, and holds no password."""


class Rejected(Unavailable):
    """The database works, and has refused a value that it was given."""


class OtherCluster(Unavailable):
    """The database holds the history of another cluster."""
