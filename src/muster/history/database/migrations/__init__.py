"""Alembic's environment. `database/migrate.py` runs it."""
