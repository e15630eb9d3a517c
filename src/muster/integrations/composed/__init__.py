"""Jobs that are made of pods, and have no object of their own."""
