"""A real control plane and real `muster controller` processes, and the means to ill-treat them."""
