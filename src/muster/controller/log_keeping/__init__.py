"""Reading the logs of pods before they go, and keeping them in the cluster and in a history."""
