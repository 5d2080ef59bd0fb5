"""The byte layout of Rust's types, from the `Offset` and `ArrayStride` decorations that rust-gpu gives every type."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rgpu_core.spirv.grammar import Decoration, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_type

POINTER_SIZE = 4
UNSIZED = 1 << 32
MAX_PART_COUNT = 4096
_SCALAR_OPCODES = (Op.TypeBool, Op.TypeInt, Op.TypeFloat, Op.TypePointer)


class UnsupportedAccessError(Exception):
    """The operation has no exact translation. The message becomes a compile error, unless the code is dead."""


class Member(NamedTuple):
    offset: int
    type_id: int


class SequenceType(NamedTuple):
    element_type: int
    stride: int
    # None for a runtime array.
    length: int | None


class ByteOffset(NamedTuple):
    """`constant` plus the sum of each index id's value times its stride."""

    constant: int
    terms: tuple[tuple[int, int], ...]
    # False if the backend merged pointer arithmetic into the last index, which makes the access chain invalid.
    is_valid_chain: bool = True


class TypeLayout:
    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self.definitions: dict[int, Instruction] = dict(index.definitions)
        # The members that were added to enums. rust-gpu omits a variant's field if it overlaps another variant's.
        self.added_members: dict[int, list[Member]] = {}
        # The enums that are loaded from at a variable offset, which may be that of any omitted field.
        self.indexed_enums: set[int] = set()
        self._members: dict[int, list[Member]] = {}
        self._sequences: dict[int, SequenceType | None] = {}
        self._extents: dict[int, int] = {}

    def get_opcode(self, result_id: int) -> int:
        return self.definitions[result_id][0]

    def get_value_type(self, value: int) -> int:
        return get_result_type(self.definitions[value])

    def get_pointee_type(self, value: int) -> int:
        """Return 0 if `value` is not a pointer."""
        match self.definitions.get(self.get_value_type(value)):
            case (Op.TypePointer, _, _, pointee):
                return pointee
        return 0

    def is_scalar(self, type_id: int) -> bool:
        return self.get_opcode(type_id) in _SCALAR_OPCODES

    def is_enum(self, type_id: int) -> bool:
        member_indices = range(len(self.get_members(type_id)))
        return any(self.index.member_names.get((type_id, index)) == "discriminant" for index in member_indices)

    def get_members(self, type_id: int) -> Sequence[Member]:
        if type_id not in self._members:
            opcode, _, *member_types = self.definitions[type_id]
            self._members[type_id] = [
                Member(self.index.get_decoration_value(type_id, Decoration.Offset, index) or 0, member_type)
                for index, member_type in enumerate(member_types if opcode == Op.TypeStruct else ())
            ]
        return self._members[type_id]

    def add_member(self, enum_type: int, member: Member) -> None:
        self._members[enum_type] = [*self.get_members(enum_type), member]
        self.added_members.setdefault(enum_type, []).append(member)
        self._extents.clear()

    def get_sequence(self, type_id: int) -> SequenceType | None:
        """Return None for any other type, and for a sequence whose stride is unknown."""
        if type_id not in self._sequences:
            opcode, _, *operands = self.definitions[type_id]
            sequence = None
            if opcode in (Op.TypeArray, Op.TypeRuntimeArray, Op.TypeVector, Op.TypeMatrix):
                element_type, *lengths = operands
                length = self.index.get_constant_bits(*lengths) if opcode == Op.TypeArray else next(iter(lengths), None)
                stride = self.index.get_decoration_value(type_id, Decoration.ArrayStride)
                if stride := stride or self._get_natural_size(element_type):
                    sequence = SequenceType(element_type, stride, length)
            self._sequences[type_id] = sequence
        return self._sequences[type_id]

    def get_extent(self, type_id: int) -> int:
        """Return the end of the last byte that holds data. The module does not record a type's trailing padding."""
        if type_id not in self._extents:
            match self.definitions[type_id], self.get_sequence(type_id):
                case _, SequenceType(_, stride, length):
                    extent = UNSIZED if length is None else stride * length
                case (Op.TypeStruct, *_), _:
                    ends = (offset + self.get_extent(member_type) for offset, member_type in self.get_members(type_id))
                    extent = min(max(ends, default=0), UNSIZED)
                case (Op.TypeInt | Op.TypeFloat, _, width, *_), _:
                    extent = width // 8
                case (Op.TypeBool, *_), _:
                    extent = 1
                case _:
                    extent = POINTER_SIZE
            self._extents[type_id] = extent
        return self._extents[type_id]

    def list_parts(self, type_id: int) -> Sequence[Member]:
        """Return the members or the elements of a composite type."""
        if self.get_opcode(type_id) == Op.TypeStruct:
            return self.get_members(type_id)
        sequence = self.get_sequence(type_id)
        if sequence is None or sequence.length is None or sequence.length > MAX_PART_COUNT:
            raise UnsupportedAccessError(f"cannot reinterpret an opaque type or more than {MAX_PART_COUNT} elements")
        return [Member(index * sequence.stride, sequence.element_type) for index in range(sequence.length)]

    def iterate_nested_types(self, type_id: int) -> Iterator[int]:
        """Yield `type_id` and the types that it contains by value."""
        yield type_id
        if sequence := self.get_sequence(type_id):
            yield from self.iterate_nested_types(sequence.element_type)
        for member_type in {member.type_id for member in self.get_members(type_id)}:
            yield from self.iterate_nested_types(member_type)

    def get_possible_sizes(self, type_id: int) -> set[int]:
        """Return what `size_of` can be for `type_id`. Rust types of different sizes can share a SPIR-V type."""
        if size := self._get_natural_size(type_id):
            return {size}
        return self._strides_by_element.get(self._unwrap(type_id), set()) if self.get_extent(type_id) else {0}

    def find_strides(self, container_type: int, element_type: int) -> set[int]:
        """Return the strides of the arrays of `element_type` in `container_type`."""
        sequences = filter(None, map(self.get_sequence, self.iterate_nested_types(container_type)))
        return {stride for element, stride, _ in sequences if self._unwrap(element) == self._unwrap(element_type)}

    def compute_chain_offset(self, chain: Instruction) -> ByteOffset | None:
        """Return the offset that an OpAccessChain adds to its base, or None if the layout is unknown."""
        _, _, result, base, *indices = chain
        type_id, constant, terms, is_valid = self.get_pointee_type(base), 0, [], True
        for position, index_id in enumerate(indices, 1):
            value, members = self.get_signed_constant(index_id), self.get_members(type_id)
            if sequence := self.get_sequence(type_id):
                type_id = sequence.element_type
                if value is None:
                    terms.append((index_id, sequence.stride))
                else:
                    constant += value * sequence.stride
                    is_valid &= 0 <= value < (sequence.length or UNSIZED)
                continue
            pointee, is_last = self.get_pointee_type(result), position == len(indices)
            if value is not None and 0 <= value < len(members) and (members[value].type_id == pointee or not is_last):
                constant += members[value].offset
                type_id = members[value].type_id
                continue
            # The index is that of a member of type `pointee`, plus an element count.
            origins = [index for index, member in enumerate(members) if member.type_id == pointee]
            if not (is_last and len(origins) == 1 and self.is_scalar(pointee)):
                return None
            size = self.get_extent(pointee)
            constant += members[origins[0]].offset + ((value or 0) - origins[0]) * size
            terms += [(index_id, size)] if value is None else []
            is_valid = False
        return ByteOffset(constant, tuple(terms), is_valid)

    def get_signed_constant(self, value: int) -> int | None:
        bits = self.index.get_constant_bits(value)
        return None if bits is None else bits - (bits >> 31 << 32)

    def _get_natural_size(self, type_id: int) -> int | None:
        """Return None if the size depends on an alignment that the module does not record."""
        match self.definitions[type_id]:
            case (Op.TypeStruct | Op.TypeMatrix | Op.TypeRuntimeArray, *_) | (Op.TypeVector, _, _, 3):
                return None
            case (Op.TypeArray, *_) if not self.get_sequence(type_id):
                return None
        return self.get_extent(type_id)

    def _unwrap(self, type_id: int) -> int:
        """Skip wrappers such as `ManuallyDrop`, which have the size of their only member."""
        while len(members := self.get_members(type_id)) == 1 and self.index.names.get(type_id, "").startswith(
            "core::mem::"
        ):
            type_id = members[0].type_id
        return type_id

    @cached_property
    def _strides_by_element(self) -> dict[int, set[int]]:
        strides = defaultdict(set)
        for type_id in self.index.find_decorated_ids(Decoration.ArrayStride) & self.index.globals.keys():
            if sequence := self.get_sequence(type_id):
                strides[self._unwrap(sequence.element_type)].add(sequence.stride)
        return dict(strides)
