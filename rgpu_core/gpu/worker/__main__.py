"""Runs the worker as a top-level package, so that it imports nothing from the directories above it."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

spec = ModuleSpec("rgpu_worker", None)
spec.submodule_search_locations = [str(Path(__file__).parent)]
sys.modules[spec.name] = module_from_spec(spec)
import_module(f"{spec.name}.main").main()
