"""Jobs that are made of pods: single pods and pod groups, and the gate that holds them."""
