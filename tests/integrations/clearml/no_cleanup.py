"""Muster, but it leaves open Jobs to bridges that run in the tests' own process.

A controller that serves no ClearML queue would take those Jobs to be abandoned, and end them.
"""

import runpy
from unittest import mock

with mock.patch("muster.integrations.clearml.controllers.cleanup.abandon"):
    runpy.run_module("muster", run_name="__main__")
