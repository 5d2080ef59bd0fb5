"""Optional typed values that are stored as JSON files."""

from pathlib import Path

import msgspec

from rgpu_core.base.files import write_atomic


def load_record[Value](path: Path, value_type: type[Value]) -> Value | None:
    """Read a value that `save_record` wrote. Return None if the file is missing or corrupt."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=value_type, dec_hook=lambda _, text: Path(text))
    except OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None


def save_record(path: Path, value: object) -> None:
    write_atomic(path, msgspec.json.encode(value, enc_hook=str))
