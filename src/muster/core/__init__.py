"""Pure decisions over typed values: no I/O, no clock, no Kubernetes JSON.

Start with `scheduler/scheduler.py`, which decides who is admitted; `workload/next_action.py`, which
turns those decisions into writes; and `lifecycle/sync.py`, which runs a managed job's pods.
"""
