"""The bridge to a ClearML server: each enqueued task becomes a batch Job, and runs once.

The bridge never pops a task. The task's entry stays in its ClearML queue until the agent in its pod
takes it out, so a task is never known only to muster's memory. Each poll compares the queues with
the Jobs, and makes at most one change for each task.
"""
