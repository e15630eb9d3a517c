"""What each command does. Each is a coroutine that returns the exit code."""
