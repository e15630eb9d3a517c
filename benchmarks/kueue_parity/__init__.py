"""The same random scenarios through real Kueue and real muster, with every difference explained."""
