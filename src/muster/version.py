"""The release's number. It is not in `muster` itself, which exports the top layer."""

__version__ = "0.1.0"
