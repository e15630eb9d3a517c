"""What keeps a job out of line for the sake of other jobs: its array, and its dependencies."""
