"""The `muster` command.

`syntax` declares the command line and imports next to nothing, so that `--help` answers at once.
What each command does is in `commands`, and is imported only when it runs.
"""
