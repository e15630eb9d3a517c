"""Muster queues, places and runs ML batch jobs on Kubernetes."""

from muster.version import __version__

__all__ = ["ImageMismatch", "Job", "JobFailed", "MusterError", "Options", "__version__", "submit"]

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from muster.sdk.exports import ImageMismatch, Job, JobFailed, MusterError, Options, submit
else:
    # Every command imports this file, so the names are exported on first use (PEP 562).
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'muster' has no attribute {name!r}")
        from muster.sdk import exports

        return getattr(exports, name)
