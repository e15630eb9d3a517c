"""The history in SQL. Each function here takes an open transaction, and blocks."""
