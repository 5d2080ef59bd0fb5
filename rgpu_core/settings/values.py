"""Parsers that validate and normalize a setting value from a manifest, a builder or a flag."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import get_args

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_compound_name
from rgpu_core.devices.gpu_models import GPU_NAMES
from rgpu_core.settings.model import AUTO, POLYFILLS, MetadataLevel, PanicStrategy
from rgpu_core.spirv.names import parse_capability, parse_extension
from rgpu_core.spirv.targets import Target, parse_target

MAX_LIST_LENGTH = 1024
MAX_STRING_LENGTH = 4096

_UPSTREAM_STRATEGIES = {
    normalize_compound_name("UNSOUND_DO_NOT_USE_UndefinedBehaviorViaUnreachable"): "unreachable",
    normalize_compound_name("DebugPrintfThenExit"): "debug-printf",
}
_PRINTF_SUFFIXES = {"print-inputs": "+inputs", "print-backtrace": "+backtrace"}


def parse_bool(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError("expected true or false, without quotes")
    return value


def parse_string(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError("expected a non-empty string")
    if len(value) > MAX_STRING_LENGTH or re.search(r"[\x00-\x1f\x7f]", value):
        raise InputError(f"expected at most {MAX_STRING_LENGTH} characters, and no control character")
    return value


def parse_strings(value: object) -> tuple[str, ...]:
    return tuple(map(parse_string, _require_string_list(value)))


def parse_globs(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(pattern.strip() for pattern in parse_strings(value)))


def parse_names(value: object) -> tuple[str, ...]:
    """Split each string at commas and spaces, as cargo does for `--features`."""
    names = " ".join(_require_string_list(value)).replace(",", " ").split()
    return tuple(dict.fromkeys(parse_strings(names)))


def parse_targets(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    strings = parse_strings([item.name if isinstance(item, Target) else item for item in items])
    if not strings:
        raise InputError("expected at least one target")
    return tuple(dict.fromkeys(parse_target(name).name for string in strings for name in string.split(",")))


def parse_capabilities(value: object) -> tuple[str, ...]:
    names = parse_names(value)
    return tuple(dict.fromkeys(AUTO if name.casefold() == AUTO else parse_capability(name) for name in names))


def parse_extensions(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(parse_extension, parse_names(value))))


def parse_polyfills(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_parse_choice(name, POLYFILLS, "polyfill") for name in parse_names(value)))


def parse_byte_count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value < 1 << 63:
        raise InputError("expected a number of bytes greater than 0, without quotes")
    return value


def parse_count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 1 << 63:
        raise InputError("expected a whole number that is not negative, without quotes")
    return value


def parse_gpus(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_parse_choice(name, GPU_NAMES, "GPU") for name in parse_names(value)))


def parse_metadata_level(value: object) -> MetadataLevel:
    levels: tuple[MetadataLevel, ...] = get_args(MetadataLevel)
    return _parse_choice(parse_string(value), levels, "level")


def parse_panic_strategy(value: object) -> PanicStrategy:
    """Also accept cargo-gpu's notation, in which `DebugPrintfThenExit` is a table of two booleans."""
    if isinstance(value, dict) and len(value) == 1:
        [(name, fields)] = value.items()
        if parse_panic_strategy(name) == "debug-printf" and isinstance(fields, dict):
            flags = {_parse_choice(key, _PRINTF_SUFFIXES, "key"): parse_bool(fields[key]) for key in fields}
            value = "debug-printf" + "".join(suffix for key, suffix in _PRINTF_SUFFIXES.items() if flags.get(key))
    name = parse_string(value)
    name = _UPSTREAM_STRATEGIES.get(normalize_compound_name(name), name)
    strategies: tuple[PanicStrategy, ...] = get_args(PanicStrategy)
    return _parse_choice(name.replace("+backtrace+inputs", "+inputs+backtrace"), strategies, "panic strategy")


def parse_file_name(value: object) -> str:
    """Accept a path component that is valid on every supported operating system."""
    name = parse_string(value)
    is_reserved = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name.partition(".")[0], re.IGNORECASE)
    if is_reserved or re.search(r'[<>:"/\\|?*]|^[. ]|[. ]$', name) or len(name.encode(errors="replace")) > 100:
        raise InputError(f"`{name}` cannot name a file or a directory", hint="use letters, digits, `-`, `_` and `.`")
    return name


def parse_rust_path(value: object) -> str:
    if PureWindowsPath(path := parse_string(value)).suffix != ".rs":
        raise InputError("expected the path of a file that ends in .rs")
    return path


def _require_string_list(value: object) -> Sequence[str]:
    """Treat a string as a list with a single item."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise InputError("expected a list of strings")
    if len(items) > MAX_LIST_LENGTH:
        raise InputError(f"expected at most {MAX_LIST_LENGTH} items")
    return items


def _parse_choice[T: str](name: str, choices: Iterable[T], description: str) -> T:
    for choice in choices:
        if normalize_compound_name(choice) == normalize_compound_name(name):
            return choice
    hint = suggest_name(name, choices) or f"use one of {', '.join(choices)}"
    raise InputError(f"unknown {description} `{name}`", hint=hint)
