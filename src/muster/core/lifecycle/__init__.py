"""The state machine of a managed job. Every kind whose pods muster creates shares it.

A kind supplies a `JobPolicy`, which is data. What has happened so far is a `JobState`, which is
stored on the job. `next_state` gives the next `JobState` from the pods as they are, and only once
that is stored are pods deleted or created. So muster's own deletions are never mistaken for faults,
and a fault that happened while no controller ran is found like any other.
"""
