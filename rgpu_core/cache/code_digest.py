"""Identifies the installed files of the subpackages that produce a cache entry."""

import functools
import os
from pathlib import Path

from rgpu_core.base.files import compute_digest


@functools.cache
def compute_code_digest(packages: tuple[str, ...]) -> str:
    """Two installations of one version can differ, for example from a git URL."""
    states = []
    for package in packages:
        for directory, subdirectories, names in os.walk(Path(__file__).parent.parent / package):
            subdirectories[:] = [name for name in subdirectories if name != "__pycache__"]
            for path in (f"{directory}/{name}" for name in names):
                status = os.stat(path)  # noqa: PTH116  Creating a Path costs more than the call.
                states.append(f"{path} {status.st_size} {status.st_mtime_ns}")
    return compute_digest(*sorted(states))
