"""What an installation puts on a cluster. `muster install` and the Helm chart both come of it."""
