"""The parts of the compile key that identify the overlay on `core` and the legalizer, without importing either."""

import functools
from pathlib import Path

from rgpu_core.base.files import compute_digest

_DIRECTORY = Path(__file__).parent
OVERLAY_BODIES_PATH = _DIRECTORY / "overlay" / "bodies.rs"
LIBM_OVERLAY_PATH = _DIRECTORY / "overlay" / "libm.rs"


@functools.cache
def compute_overlay_key() -> str:
    return compute_digest(OVERLAY_BODIES_PATH.read_bytes(), LIBM_OVERLAY_PATH.read_bytes())


@functools.cache
def compute_legalizer_key() -> str:
    return compute_digest(*(path.read_bytes() for path in sorted((_DIRECTORY / "legalize").glob("*.py"))))
