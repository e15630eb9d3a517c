"""`muster check`: what is wrong in manifests or in a cluster, and what muster would not act on."""
