"""What the cluster autoscaler and Karpenter publish: their pools, and their Events about pods."""
