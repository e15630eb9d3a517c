"""The log of one run of a container, and the objects in which the ends of logs are kept."""
