"""What all managed jobs share: the kinds whose pods muster creates itself."""
