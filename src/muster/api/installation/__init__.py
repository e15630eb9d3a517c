"""The names of an installation's objects, and helpers to write its roles and admission policies."""
