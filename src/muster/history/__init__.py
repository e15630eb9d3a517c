"""The history: a mirror of the cluster's jobs in a database, where they outlive their objects."""
