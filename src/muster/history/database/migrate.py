"""Bringing a database to this version's schema."""

import logging
import threading
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from muster.history.errors import Unavailable

# Every revision, oldest first. They are listed so that Alembic is imported only when it has work.
REVISIONS = ("0001",)
SCRIPTS = Path(__file__).with_name("migrations")
ONE_AT_A_TIME = threading.Lock()  # Alembic keeps its context in a global
_VERSION = table("alembic_version", column("version_num"))


def is_current(connection: Connection) -> bool:
    """Raises `Unavailable` if a newer muster has migrated the database."""
    if not inspect(connection).has_table(_VERSION.name):
        return False
    found: str | None = connection.scalar(select(_VERSION.c.version_num))
    if found is not None and found not in REVISIONS:
        raise Unavailable(
            f"its schema is revision {found}, and this muster knows only up to {REVISIONS[-1]}; "
            "upgrade muster, or give it another database"
        )
    return found == REVISIONS[-1]


def migrate(connection: Connection) -> None:
    """The caller holds the writers' lock, so a second replica waits, and then has no work."""
    logging.getLogger("alembic.runtime.plugins").setLevel(logging.WARNING)
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, "head")
