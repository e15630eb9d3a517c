"""What Kueue, Volcano and Kubeflow's operators leave in a cluster, and how it becomes muster's."""
