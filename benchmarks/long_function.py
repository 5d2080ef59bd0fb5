"""Generates a shader crate whose entry points are long functions of `u64` arithmetic."""

import random
import shutil
from collections.abc import Iterable
from pathlib import Path

_MANIFEST_PATH = Path(__file__).with_name("polyfill_kernels") / "Cargo.toml"
_ENTRY_POINT = """
#[spirv_std::spirv(compute(threads(1)))]
pub fn lines_COUNT(#[spirv(storage_buffer, descriptor_set = 0, binding = 0)] words: &mut [u64; 2]) {
    let (mut x, y) = (words[0], words[1]);
BODY    words[0] = x;
}
"""
# The check for a zero divisor adds a branch to each line.
_LINE = "    x = (x ^ (x >> {})).wrapping_mul({}).wrapping_add(y % (x | 1));\n"


def generate_constants(line_count: int) -> list[tuple[int, int]]:
    """Return the shift and the factor of each line."""
    rng = random.Random(line_count)
    return [(rng.randrange(1, 64), rng.getrandbits(64) | 1) for _ in range(line_count)]


def write_long_functions(directory: Path, line_counts: Iterable[int]) -> Path:
    """Write a crate with an entry point `lines_N` for each N in `line_counts`."""
    source = "#![no_std]\n"
    for line_count in line_counts:
        body = "".join(_LINE.format(*constants) for constants in generate_constants(line_count))
        source += _ENTRY_POINT.replace("COUNT", str(line_count)).replace("BODY", body)
    (directory / "src").mkdir(parents=True, exist_ok=True)
    (directory / "src/lib.rs").write_text(source, encoding="utf-8")
    shutil.copy(_MANIFEST_PATH, directory)
    return directory
