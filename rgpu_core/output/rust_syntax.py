"""Converts arbitrary text to Rust identifiers and literals, so that it cannot inject code."""

import re
from collections.abc import Iterable, Iterator

from rgpu_core.output.file_names import deduplicate_names

_BYTES_PER_LINE = 64
# The strict and reserved keywords of every edition.
_KEYWORD_TEXT = """abstract as async await become box break const continue crate do dyn else enum extern false final fn
for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true
try type typeof unsafe unsized use virtual where while yield"""
_KEYWORDS = frozenset(_KEYWORD_TEXT.split())


def assign_module_names(names: Iterable[str]) -> list[str]:
    """Return a unique, valid snake_case identifier for each name."""
    return deduplicate_names(map(_convert_to_identifier, names), "_")


def assign_constant_names(names: Iterable[str]) -> list[str]:
    return [name.upper() for name in assign_module_names(names)]


def _convert_to_identifier(name: str) -> str:
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
    identifier = "_".join(words) or "unnamed"
    return f"_{identifier}" if identifier[0].isdigit() else f"{identifier}_" if identifier in _KEYWORDS else identifier


def format_string(text: str) -> str:
    def escape_character(match: re.Match[str]) -> str:
        code = ord(match[0])
        return f"\\u{{{0xFFFD if 0xD800 <= code < 0xE000 else code:x}}}"

    return '"' + re.sub(r'[^ -~]|["\\]', escape_character, text) + '"'


def format_byte_lines(data: bytes) -> Iterator[str]:
    """Yield the lines of a byte string's body. The trailing backslash makes Rust skip the next line's indentation."""
    for start in range(0, len(data), _BYTES_PER_LINE):
        chunk = data[start : start + _BYTES_PER_LINE]
        yield re.sub(rb'[^!-~]|["\\]', lambda match: b"\\x%02x" % match[0][0], chunk).decode() + "\\"


def format_slice(items: Iterable[str]) -> str:
    return f"&[{', '.join(items)}]"


def format_option(value: str | None) -> str:
    return "None" if value is None else f"Some({value})"


def format_block(opening: str, body: Iterable[str], closing: str = "}") -> list[str]:
    return [opening, *(f"    {line}" if line else "" for line in body), closing]
