"""A real control plane and real `muster controller` processes, and the faults to inject."""
