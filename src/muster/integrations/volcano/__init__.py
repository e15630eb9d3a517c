"""Volcano's API: its Job with the plugins, its Queue, PodGroup and Command."""
