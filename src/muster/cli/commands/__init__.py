"""What each command does. Each command's function returns the exit code."""
