"""The values that decisions are about: resources, gangs, admissions, queues and wait reasons."""
