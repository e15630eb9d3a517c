"""Where Kueue and muster place the same gangs, on the same part-filled clusters."""
