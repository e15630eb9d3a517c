"""Generating CRDs from the models, and checking an object against its schema."""
