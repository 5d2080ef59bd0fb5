"""Maps a byte offset in a buffer to the scalar field that contains it."""

import re
import struct

from msgspec import Struct

from rgpu_core.inspect.model import TypeLayout

_CODES = frozendict(u8="B", u16="H", u32="I", u64="Q", i8="b", i16="h", i32="i", i64="q", f16="e", f32="f", f64="d")
SCALAR_FORMATS = frozendict({name: struct.Struct(f"<{code}") for name, code in _CODES.items()})


class BufferField(Struct, frozen=True):
    # For example `[3].position.y`.
    path: str
    # A key of `SCALAR_FORMATS`.
    scalar_type: str
    offset: int

    @property
    def end_offset(self) -> int:
        return self.offset + SCALAR_FORMATS[self.scalar_type].size

    def format_value(self, data: bytes) -> str:
        """Format the field in `data`. The hexadecimal bits distinguish NaNs and show single-bit errors."""
        bits = data[self.offset : self.end_offset]
        (value,) = SCALAR_FORMATS[self.scalar_type].unpack(bits)
        return f"{value:{'.9g' if self.scalar_type in ('f16', 'f32') else ''}} (0x{bits[::-1].hex()})"


def get_component_type(layout: TypeLayout) -> str:
    """Return the scalar type of a scalar, vector or matrix, or `u8` for any other type, such as a pointer."""
    match = re.fullmatch(r"(?:(?:vec|mat)\w+<)?(\w+)>?", layout.type)
    return match[1] if match and match[1] in SCALAR_FORMATS else "u8"


def find_runtime_array(layout: TypeLayout | None) -> tuple[int, int] | None:
    """Return the offset and stride of the trailing runtime array, if `layout` has one."""
    offset = 0
    while layout and layout.members:
        last_member = max(layout.members, key=lambda member: member.offset)
        offset, layout = offset + last_member.offset, last_member.layout
    return (offset, layout.stride) if layout and layout.element and layout.stride and not layout.size else None


def find_field(layout: TypeLayout | None, offset: int) -> BufferField:
    path, start = "", 0
    while layout and (offset - start < layout.size or find_runtime_array(layout)):
        if layout.element and layout.stride:
            index = (offset - start) // layout.stride
            path, start, layout = f"{path}[{index}]", start + index * layout.stride, layout.element
        elif layout.members:
            members = enumerate(layout.members)
            if not (prior_members := [(member.offset, i) for i, member in members if start + member.offset <= offset]):
                break
            _, index = max(prior_members)
            member = layout.members[index]
            path, start, layout = f"{path}.{member.name or index}", start + member.offset, member.layout
        else:
            return _find_component(layout, path, start, offset)
    return BufferField(f"{path} (padding)", "u8", offset)


def _find_component(layout: TypeLayout, path: str, start: int, offset: int) -> BufferField:
    """Return the component at `offset` of the scalar, vector or matrix that begins at `start`."""
    scalar_type = get_component_type(layout)
    size = SCALAR_FORMATS[scalar_type].size
    index = (offset - start) // size
    if layout.type.startswith("vec") and index < 4:
        path += "." + "xyzw"[index]
    elif layout.stride:
        major, minor = divmod(index, max(layout.stride // size, 1))
        path += f"[{minor}][{major}]" if layout.row_major else f"[{major}][{minor}]"
    return BufferField(path, scalar_type, start + index * size)
