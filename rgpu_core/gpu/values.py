"""Converts between TOML or Python values and the bytes of a reflected layout."""

import contextlib
import math
import re
import struct
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rgpu_core.base.errors import suggest_name
from rgpu_core.gpu.configuration import ValuePath, find_key
from rgpu_core.gpu.fields import SCALAR_FORMATS, find_runtime_array, get_component_type
from rgpu_core.inspect.model import TypeLayout

# The significant digits that identify most values of a narrow float type, and those that identify all.
_FLOAT_DIGITS = frozendict(f16=(3, 4, 5), f32=(6, 7, 8, 9))


class ValueMismatchError(Exception):
    """The value at `path` does not fit its type."""

    def __init__(self, path: ValuePath, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.path, self.message, self.hint = path, message, hint


class ValueType(Struct, frozen=True):
    """A scalar, a struct with `members`, or a sequence of `element`: an array, a vector or a matrix."""

    name: str
    members: tuple[tuple[str, int, ValueType], ...] = ()
    element: ValueType | None = None
    stride: int = 0
    # None for a runtime array.
    length: int | None = None

    def count_elements(self, offset: int, buffer_size: int) -> int:
        return max(buffer_size - offset, 0) // self.stride if self.length is None else self.length


def create_value_type(layout: TypeLayout) -> ValueType:
    if layout.members:
        members = enumerate(layout.members)
        return ValueType(
            layout.type,
            tuple((member.name or str(i), member.offset, create_value_type(member.layout)) for i, member in members),
        )
    if layout.element and layout.stride:
        length = layout.size // layout.stride or None
        return ValueType(layout.type, (), create_value_type(layout.element), layout.stride, length)
    scalar = ValueType(get_component_type(layout))
    size = SCALAR_FORMATS[scalar.name].size
    if match := re.match(r"mat(\d+)x(\d+)", layout.type):
        column_count, row_count = map(int, match.groups())
        major_stride = layout.stride or layout.size // column_count
        column_stride, row_stride = (size, major_stride) if layout.row_major else (major_stride, size)
        column = ValueType(f"vec{row_count}<{scalar.name}>", (), scalar, row_stride, row_count)
        return ValueType(layout.type, (), column, column_stride, column_count)
    # Any other type, such as a pointer, is a sequence of bytes.
    return scalar if scalar.name == layout.type else ValueType(layout.type, (), scalar, size, layout.size // size)


def _unwrap_value(value_type: ValueType, value: object) -> tuple[int, ValueType] | None:
    """Return the only member of a struct, if `value` omits the struct around it."""
    match value_type.members:
        case [(_, offset, member_type)] if not isinstance(value, dict):
            return offset, member_type
    return None


def count_runtime_elements(value_type: ValueType, value: object) -> int | None:
    """Return the length that `value` gives to the trailing runtime array, if it does."""
    if not value_type.members:
        return len(value) if isinstance(value, list) and value_type.element and value_type.length is None else None
    name, _, member_type = max(value_type.members, key=lambda member: member[1])
    if isinstance(value, dict):
        value = value.get(find_key(name, value))
    elif not _unwrap_value(value_type, value):
        value = value[-1] if isinstance(value, list) and value else None
    return count_runtime_elements(member_type, value)


def write_value(value_type: ValueType, value: object, data: bytearray, offset: int = 0, path: ValuePath = ()) -> None:
    """Write `value` at `offset`. Fields that a table omits keep their bytes. Raises ValueMismatchError."""
    if member := _unwrap_value(value_type, value):
        write_value(member[1], value, data, offset + member[0], path)
    elif value_type.members:
        members = {name: (start, member_type) for name, start, member_type in value_type.members}
        if isinstance(value, list) and len(value) == len(members):
            value = dict(zip(members, value, strict=True))
        if not isinstance(value, dict):
            expected = f"a table with the fields of {value_type.name} ({', '.join(members)})"
            raise ValueMismatchError(path, f"expected {expected}, got {_describe_value(value)}")
        for key, item in value.items():
            if (name := find_key(key, members)) is None:
                message = f"{value_type.name} has no such field; expected one of {', '.join(members)}"
                raise ValueMismatchError((*path, key), message, suggest_name(key, members))
            start, member_type = members[name]
            write_value(member_type, item, data, offset + start, (*path, key))
    elif value_type.element:
        length = value_type.count_elements(offset, len(data))
        if not isinstance(value, list) or len(value) != length:
            expected = "a list" if value_type.length is None and not isinstance(value, list) else f"a list of {length}"
            raise ValueMismatchError(path, f"expected {expected} for {value_type.name}, got {_describe_value(value)}")
        for index, item in enumerate(value):
            write_value(value_type.element, item, data, offset + index * value_type.stride, (*path, index))
    else:
        scalar = value[0] if isinstance(value, list) and len(value) == 1 and not path else value
        data[offset : offset + SCALAR_FORMATS[value_type.name].size] = encode_scalar(value_type.name, scalar, path)


def encode_scalar(type_name: str, value: object, path: ValuePath) -> bytes:
    """A 64-bit integer may be a string, because TOML's integers end at 2^63. `bool` is a specialization constant."""
    with contextlib.suppress(ValueError, OverflowError, struct.error):
        if type_name == "bool" and isinstance(value, bool):
            return SCALAR_FORMATS["u32"].pack(value)
        if type_name in SCALAR_FORMATS and not isinstance(value, bool):
            is_integer_text = isinstance(value, str) and type_name in ("u64", "i64")
            return SCALAR_FORMATS[type_name].pack(int(str(value), 0) if is_integer_text else value)
    raise ValueMismatchError(path, f"expected a value of type {type_name}, got {_describe_value(value)}")


def _describe_value(value: object) -> str:
    if isinstance(value, list | dict):
        return f"a list of {len(value)}" if isinstance(value, list) else "a table"
    return f'"{value[:40]}"' if isinstance(value, str) else str(value).lower()


def read_value(value_type: ValueType, data: bytes, offset: int = 0) -> Any:
    """Return a dict for a struct, and a list for a sequence. A float has the fewest digits that identify it."""
    if value_type.members:
        return {name: read_value(member_type, data, offset + start) for name, start, member_type in value_type.members}
    if element := value_type.element:
        length = value_type.count_elements(offset, len(data))
        return [read_value(element, data, offset + index * value_type.stride) for index in range(length)]
    scalar_format = SCALAR_FORMATS[value_type.name]
    (value,) = scalar_format.unpack_from(data, offset)
    for digits in _FLOAT_DIGITS.get(value_type.name, ()) if math.isfinite(value) else ():
        with contextlib.suppress(OverflowError):
            if scalar_format.pack(rounded_value := float(f"{value:.{digits}g}")) == scalar_format.pack(value):
                return rounded_value
    return value


def list_fields(
    value_type: ValueType, offset: int = 0, path: ValuePath = ()
) -> Iterator[tuple[ValuePath, int, ValueType]]:
    """Yield the path, the offset and the type of each scalar and sequence, through nested structs."""
    if not value_type.members:
        yield path, offset, value_type
    for name, start, member_type in value_type.members:
        yield from list_fields(member_type, offset + start, (*path, name))


class BufferValue(Struct, frozen=True):
    """The contents of a buffer. As a table, it has a row for each element if it is an array, else one row."""

    name: str
    layout: TypeLayout
    data: bytes

    def decode(self) -> Any:
        return read_value(create_value_type(self.layout), self.data)

    @property
    def row_count(self) -> int:
        offset, array = self._find_rows()
        return array.count_elements(offset, len(self.data))

    def list_columns(self) -> list[str]:
        _, array = self._find_rows()
        return [".".join(map(str, path)) or "value" for path, _, _ in list_fields(array.element or array)]

    def read_rows(self, start: int, count: int) -> list[list[Any]]:
        offset, array = self._find_rows()
        fields = list(list_fields(array.element or array))
        return [
            [
                read_value(field_type, self.data, offset + row * array.stride + field_offset)
                for _, field_offset, field_type in fields
            ]
            for row in range(start, min(start + count, self.row_count))
        ]

    def _find_rows(self) -> tuple[int, ValueType]:
        value_type = create_value_type(self.layout)
        match list(list_fields(value_type)):
            case [(_, offset, field_type)] if field_type.name.startswith("[") or find_runtime_array(self.layout):
                return offset, field_type
        return 0, ValueType(value_type.name, element=value_type, length=1)
