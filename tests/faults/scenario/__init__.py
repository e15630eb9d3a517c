"""Random jobs and faults, which run alike on the model and on a real control plane."""
