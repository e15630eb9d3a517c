"""Finding the systems that muster replaces in a cluster, and taking over from them."""
