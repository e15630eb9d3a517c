"""Following jobs: where they stand, and what they write."""
