"""What Alembic runs, in the transaction that `migrate` gives it."""

from alembic import context

if hasattr(context, "config"):  # which it has only while Alembic runs this file
    context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
    context.run_migrations()
