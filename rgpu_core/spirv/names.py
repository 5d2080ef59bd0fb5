"""Normalizes user-supplied capability and extension names to their spelling in the specification."""

from collections.abc import Collection

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_compound_name
lazy from rgpu_core.spirv.grammar import CAPABILITIES, EXTENSIONS


def _find_name(text: str, kind: str, known_names: Collection[str]) -> str:
    if text in known_names:
        return text
    normalized_text = normalize_compound_name(text)
    for name in known_names:
        if normalize_compound_name(name) == normalized_text:
            return name
    raise InputError(f"unknown {kind} `{text}`", hint=suggest_name(text, known_names))


def parse_capability(text: str) -> str:
    """Return the canonical name: `Int64` for `int64`, and `VulkanMemoryModel` for the alias `VulkanMemoryModelKHR`."""
    return CAPABILITIES[_find_name(text.strip().removeprefix("+"), "capability", CAPABILITIES)].name


def parse_extension(text: str) -> str:
    """Return the canonical name: `SPV_KHR_ray_query` for `spv_khr_ray_query` or `ext:SPV_KHR_ray_query`."""
    return _find_name(text.strip().removeprefix("+").removeprefix("ext:"), "extension", EXTENSIONS)
