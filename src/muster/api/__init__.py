"""The outside APIs: their schemas, how they are read into core values, and how rendered."""
