"""The dashboard: a read-only server on loopback, and the page that it serves from `static/`."""
