"""ClearML's task, and the Job that runs one."""
