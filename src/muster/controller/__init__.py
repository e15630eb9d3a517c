"""The thin shell that joins the informers, the integrations and the core."""
