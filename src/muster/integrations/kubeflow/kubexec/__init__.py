"""What a `v1` MPIJob's pods get in place of `kubectl exec`. These files run there, and not here."""
