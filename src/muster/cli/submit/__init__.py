"""From a command or a manifest to objects in the cluster."""
