"""KubeRay's RayJob and RayCluster. Its operator creates their pods, and muster queues them."""
