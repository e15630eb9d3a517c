"""The PodGroups that others make for Volcano's scheduler, or for the coscheduling plugin."""
