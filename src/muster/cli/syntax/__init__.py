"""The command line: every command, with its options and its help."""
