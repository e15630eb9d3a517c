"""Serving API groups of muster's own through the API server's aggregation layer."""
