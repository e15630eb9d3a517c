"""Volcano's HyperNodes and `networkTopology`, read into the core's topology model."""
