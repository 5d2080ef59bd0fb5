"""Text formatting and escaping for the app and the command line."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
lazy import subprocess

# Control characters except tab and newline, and the bidirectional overrides, which reorder the following text.
_CONTROL_CODES = (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
# Unpaired surrogates come from file names that are not UTF-8, and cannot be written to a terminal.
_ESCAPES = {code: ascii(chr(code)).strip("'") for code in (*_CONTROL_CODES, 0x2028, 0x2029, *range(0xD800, 0xE000))}
_SINGLE_LINE_ESCAPES = _ESCAPES | {ord("\n"): " ", ord("\t"): " "}
_COLOR_ESCAPE = re.compile(r"(\x1b\[[0-9;]*m)")


def escape_control_characters(text: str) -> str:
    """Replace control characters with their escape sequences, so that a terminal does not interpret them."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def escape_line(text: str) -> str:
    """Like `escape_control_characters`, but also replace newlines and tabs with spaces."""
    return text.translate(_SINGLE_LINE_ESCAPES)


def escape_except_colors(text: str) -> str:
    """Like `escape_control_characters`, but preserve ANSI color sequences."""
    parts = enumerate(_COLOR_ESCAPE.split(text))
    return "".join(part if index % 2 else escape_control_characters(part) for index, part in parts)


def strip_colors(text: str) -> str:
    return _COLOR_ESCAPE.sub("", text)


def format_size(byte_count: int) -> str:
    if abs(byte_count) < 1024:
        return f"{byte_count} B"
    size = byte_count / 1024
    for unit in ("KiB", "MiB"):
        if abs(size) < 1023.95:
            return f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def format_size_change(before: int, after: int) -> str:
    """Format the change as a percentage such as `+59%`, or in bytes if it rounds to 0%."""
    if before == after:
        return "="
    percent = round(100 * (after - before) / before) if before else 0
    return f"{percent:+}%" if percent else f"{after - before:+} B"


def format_duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} µs"
    if seconds < 0.9995:
        return f"{seconds * 1e3:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, remainder = divmod(round(seconds), 60)
    return f"{minutes} min {remainder:02} s"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def format_truncated_list(items: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` items, as in `a, b and 3 more`."""
    suffix = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix


def format_command(argv: Sequence[str], cwd: str | None = None, env: Iterable[tuple[str, str]] = ()) -> str:
    """Format a command line for the platform's shell."""
    if sys.platform == "win32":
        steps = [f'cd /d "{cwd}"'] if cwd else []
        steps += [f'set "{name}={value}"' for name, value in env]
        return " && ".join([*steps, subprocess.list2cmdline(argv)])
    arguments = [*(f"{name}={_quote_argument(value)}" for name, value in env), *map(_quote_argument, argv)]
    return (f"cd {_quote_argument(cwd)} && " if cwd else "") + " ".join(arguments)


def _quote_argument(argument: str) -> str:
    if argument.isprintable():
        return shlex.quote(argument)
    # CARGO_ENCODED_RUSTFLAGS is separated by a control character, which the clipboard does not preserve.
    safe_codes = {code for code in range(0x20, 0x7F) if chr(code) not in "\\'"}
    return "$'" + "".join(chr(byte) if byte in safe_codes else f"\\{byte:03o}" for byte in os.fsencode(argument)) + "'"


def shorten_path(path: str | Path, root: Path) -> str:
    """Return `path` relative to `root` or else to the home directory, or unchanged if it is under neither."""
    path = Path(path)
    for base, prefix in ((root, ""), (Path.home(), "~/")):
        if path.is_relative_to(base):
            return prefix + path.relative_to(base).as_posix()
    return str(path)


def strip_directory_prefix(text: str, directory: Path) -> str:
    """Remove `directory` only at the start of a path, because a directory such as `/src` also occurs inside paths."""
    return re.sub(r"(^|[\s`'\"(]|\x1b\[[\d;]*m)" + re.escape(f"{directory}{os.sep}"), r"\1", text)
