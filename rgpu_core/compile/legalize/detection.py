"""Detects the illegal instructions that rust-gpu's linker accepts. It runs on each compile, so it reads raw words."""

import re
from array import array
from collections.abc import Iterable
from pathlib import Path

_HEADER_WORDS = 5
_OP_UNDEF, _OP_TYPE_STRUCT, _OP_TYPE_POINTER = 1, 30, 32
_OP_LOAD, _OP_COMPOSITE_EXTRACT, _OP_BITCAST, _OP_SELECT, _OP_PHI = 61, 81, 124, 169, 245
_POINTER_SOURCE_OPCODES = frozenset({_OP_UNDEF, _OP_LOAD, _OP_COMPOSITE_EXTRACT, _OP_SELECT, _OP_PHI})
_PHYSICAL_STORAGE_BUFFER = 5349
_OP_MEMBER_NAME, _OP_TYPE_ARRAY, _OP_TYPE_RUNTIME_ARRAY, _OP_FUNCTION = 6, 28, 29, 54
_PRIVATE, _FUNCTION = 6, 7
_POINTER_CAST_PATTERN = rb"union\s+\w+\s*[{<]|transmute|as\s*\*\s*(?:const|mut)|\.cast\b|cast_(?:ref|mut)"
_TAG_NAME = b"discriminant\0"


def has_illegal_pointers(data: bytes) -> bool:
    """Return whether the module selects, loads or extracts a logical pointer, or has a bit cast of a struct."""
    words = array("I", data)
    pointer_types, struct_types, struct_values = set(), set(), set()
    start, end = _HEADER_WORDS, len(words)
    while start < end - 1:
        word_count, opcode = divmod(words[start], 1 << 16)
        first_operand = words[start + 1]
        if opcode in _POINTER_SOURCE_OPCODES:
            if first_operand in pointer_types and opcode != _OP_UNDEF:
                return True
            if first_operand in struct_types:
                struct_values.add(words[start + 2])
        elif opcode == _OP_BITCAST:
            if first_operand in struct_types or words[start + 3] in struct_values:
                return True
        elif opcode == _OP_TYPE_POINTER and words[start + 2] != _PHYSICAL_STORAGE_BUFFER:
            pointer_types.add(first_operand)
        elif opcode == _OP_TYPE_STRUCT:
            struct_types.add(first_operand)
        start += word_count or end
    return False


def has_interface_enum(data: bytes) -> bool:
    """Return whether an enum is outside private memory, where it can hold a variant that the module never constructs.

    Constructing a variant whose array overlaps other fields fails the link, but indexing the array does not.
    """
    if _TAG_NAME not in data:
        return False
    words, enum_types, start = array("I", data), set(), _HEADER_WORDS
    while start < len(words) and words[start] & 0xFFFF != _OP_FUNCTION:
        word_count, opcode = divmod(words[start], 1 << 16)
        if opcode == _OP_MEMBER_NAME:
            if data.startswith(_TAG_NAME, 4 * (start + 3)):
                enum_types.add(words[start + 1])
        elif opcode in (_OP_TYPE_STRUCT, _OP_TYPE_ARRAY, _OP_TYPE_RUNTIME_ARRAY):
            if not enum_types.isdisjoint(words[start + 2 : start + word_count]):
                enum_types.add(words[start + 1])
        elif opcode == _OP_TYPE_POINTER:
            _, storage_class, pointee = words[start + 1 : start + 4]
            if pointee in enum_types and storage_class not in (_PRIVATE, _FUNCTION):
                return True
        start += word_count or len(words)
    return False


def has_pointer_casts(files: Iterable[str]) -> bool:
    """Return whether a Rust source file may reinterpret a struct as an array, which the module does not show."""
    paths = (Path(file) for file in files if file.endswith(".rs"))
    sources = (path.read_bytes() for path in paths if path.is_file())
    return any(
        (b"unsafe" in source or b"cast_" in source) and re.search(_POINTER_CAST_PATTERN, source) for source in sources
    )
