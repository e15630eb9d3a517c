"""Admission checks: what a queue requires, and what each has answered about a job."""

from enum import Enum


class CheckState(Enum):
    PENDING = "Pending"
    READY = "Ready"
    RETRY = "Retry"
    REJECTED = "Rejected"
