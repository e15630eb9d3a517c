"""Creating and deleting pods, and storing a managed job's state."""
