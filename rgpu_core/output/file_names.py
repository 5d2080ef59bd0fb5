"""Derives safe, unique file names from crate, variant and entry point names."""

import re
import unicodedata
from collections.abc import Iterable

_MAX_STEM_BYTES = 120
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³])(\.|$)", re.IGNORECASE)


def sanitize_file_stem(name: str) -> str:
    """Return a single path component that is valid on every platform. `::` becomes `-`, as in cargo-gpu's output."""
    stem = re.sub(r"^\.|\.$|[^\w.+-]", "_", name.replace("::", "-"))
    stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return f"_{stem}" if not stem or _WINDOWS_DEVICE_PATTERN.match(stem) else stem


def format_source_module_name(source: str, entry_point: str, *, split: bool) -> str:
    """Name a module that a rule produced. `split` means that `source` produced several modules."""
    return f"{source}-{entry_point}" if split else source


def fold_file_name(name: str) -> str:
    """Return a key that is equal for names that Windows or macOS may treat as the same file."""
    return unicodedata.normalize("NFD", name).casefold()


def deduplicate_names(names: Iterable[str], separator: str) -> list[str]:
    """Append a number to each repeated name. Case is ignored, as it is by many file systems."""
    requested_names = list(names)
    reserved_keys = set(map(fold_file_name, requested_names))
    last_numbers: dict[str, int] = {}
    unique_names = []
    for name in requested_names:
        key = fold_file_name(name)
        number = last_numbers.get(key, -1) + 1
        while number and f"{key}{separator}{number}" in reserved_keys:
            number += 1
        last_numbers[key] = number
        unique_names.append(f"{name}{separator}{number}" if number else name)
    return unique_names


def assign_file_stems(names: Iterable[str]) -> list[str]:
    return deduplicate_names(map(sanitize_file_stem, names), ".")
