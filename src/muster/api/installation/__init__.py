"""The names of an installation's parts, and the makings of its roles and admission policies."""
