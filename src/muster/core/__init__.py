"""Pure decisions over typed values: no I/O, no clock, no Kubernetes JSON."""
