"""What the fork server of `process.py` does once, so that no fork has to do it again."""

import gc
import importlib
import pkgutil

import msgspec
import typer

from muster.cli import commands
from muster.cli.syntax.app import app
from muster.integrations.registry import DEFINED_KINDS

for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    importlib.import_module(module.name)
# Typer imports its validators when it first parses, and msgspec inspects a type at its first use.
typer.main.get_command(app).commands["jobs"].make_context("jobs", [])
for kind in DEFINED_KINDS:
    msgspec.json.Decoder(kind)
gc.freeze()  # a collection in a fork would touch, and so copy, every page that it shares
