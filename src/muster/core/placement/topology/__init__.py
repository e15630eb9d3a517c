"""Placing a gang by topology: in as few domains as will hold it, rank beside rank."""
