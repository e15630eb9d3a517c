"""The thin shell that joins the watch caches, the formats and the core."""
