"""What an installation puts on a cluster. `muster install` and the Helm chart both use these."""
