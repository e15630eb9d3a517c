"""The life of a job whose pods muster makes itself. There is one, for every such kind.

A kind brings its `Rules`, which are data. What has happened so far is a `Life`, which is stored on
the job. `advance` gives the next `Life` from the pods as they are; only once that is stored are
pods deleted or made. So muster's own deletions are never mistaken for faults, and a fault that
happened while no controller ran is found like any other.
"""
