"""The bridge to a ClearML server: each enqueued task becomes a Job, and runs once.

Nothing is popped. A task stays in its ClearML queue until the agent in its pod takes it out, so
there is no moment at which only muster's memory knows of it. Each look compares the queues with the
Jobs, and makes at most one change for each task.
"""
