"""What the kinds share whose own controller creates their pods, and stops at `spec.suspend`."""
