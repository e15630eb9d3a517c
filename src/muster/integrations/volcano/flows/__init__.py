"""CronJob, JobFlow and JobTemplate, which create Volcano Jobs and hold no quota themselves."""
