"""The names that `import muster` gives."""

from muster.sdk.errors import ImageMismatch, JobFailed, MusterError
from muster.sdk.job import Job
from muster.sdk.options import Options
from muster.sdk.submitting import submit

__all__ = ["ImageMismatch", "Job", "JobFailed", "MusterError", "Options", "submit"]
