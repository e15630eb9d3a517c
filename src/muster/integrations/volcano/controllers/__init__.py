"""The reconcilers of Volcano's Queues, PodGroups and Commands."""
