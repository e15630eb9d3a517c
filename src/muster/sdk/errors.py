"""The exceptions that a Python caller gets."""


class MusterError(Exception):
    """Muster could not do what was asked. The text says why, and what to do."""


class JobFailed(MusterError):
    """The job has no result: it failed, was deleted, or can never start."""


class ImageMismatch(JobFailed):
    """The job's Python, or its packages, cannot load the function."""


class RemoteTraceback(Exception):
    """The `__cause__` of an exception that a job's function raised."""
