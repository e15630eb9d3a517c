"""Muster against Kueue and Volcano, for speed."""
