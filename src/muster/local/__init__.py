"""The local cluster: a real control plane, and nodes that run pods as processes."""
