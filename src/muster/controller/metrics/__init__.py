"""Prometheus metrics: Kueue's, under its names and labels, and a few of muster's own.

Every label's value is a constant or the name of an object that exists, and none names a job, a pod,
a node or a user. So no job can add a series by naming a queue, a class or a resource.
"""
