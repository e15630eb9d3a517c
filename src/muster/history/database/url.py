"""Where the database is. Nothing that this module says or raises holds the password."""

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from muster.history.errors import Unavailable

_DRIVERS = {"postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}
_EXAMPLE = "postgresql://USER:PASSWORD@HOST/DATABASE"


def parse_url(text: str) -> URL:
    """A PostgreSQL URL, or the absolute path of a SQLite file."""
    if text.startswith("/"):
        return URL.create("sqlite", database=text)
    try:
        url = make_url(text.strip())  # `echo` and editors end a Secret's value with a newline
    except (ArgumentError, ValueError):
        raise Unavailable(f"its URL cannot be read; write {_EXAMPLE}") from None
    driver = _DRIVERS.get(url.drivername.lower().partition("+")[0])
    if driver is None:
        raise Unavailable(f"its URL is not PostgreSQL's; write {_EXAMPLE}")
    if "@" in f"{url.host}{url.database}":  # the rest of the password would be logged as the host
        raise Unavailable("its URL has a second @; in a password, write that as %40")
    return url.set(drivername=driver)


def describe(url: URL) -> str:
    if url.drivername == "sqlite":
        return f"SQLite at {url.database}"
    return f"PostgreSQL at {url.host or url.query.get('host', 'localhost')}/{url.database or ''}"
