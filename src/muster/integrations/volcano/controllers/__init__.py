"""The reconcilers of Volcano's Queues, PodGroups, Commands, CronJobs, JobFlows and JobTemplates."""
