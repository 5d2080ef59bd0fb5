"""Tracks which of a module's types contain the integer widths being lowered."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.spirv.grammar import RESULT_POSITION, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.operands import get_operand_ids
from rgpu_core.spirv.types import ARRAY_TYPE_OPCODES
lazy from rgpu_core.devices.wgsl_layout import find_repacked_types

NUMERIC_TYPE_OPCODES = (Op.TypeInt, Op.TypeFloat, Op.TypeBool, Op.TypeVector)
# The size limit of a composite that is decomposed into scalars.
MAX_SCALAR_COUNT = 16384


class NumericShape(Struct, frozen=True):
    """A scalar or vector type of the original module."""

    # OpTypeInt, OpTypeFloat or OpTypeBool.
    opcode: int
    width: int
    signed: bool
    lane_count: int
    scalar_type: int
    is_lowered: bool


class TypeMap:
    def __init__(self, index: ModuleIndex, widths: Collection[int], *, wgsl_layout: bool = False) -> None:
        self.index = index
        self.wgsl_layout = wgsl_layout
        # The lowered widths that each type contains, including through pointers and function signatures.
        self.widths: dict[int, frozenset[int]] = {}
        # The types whose size or layout changes. A 64-bit scalar becomes a `uvec2`, which preserves both.
        self.resized: set[int] = set()
        # Original to new type ids, filled by `DeclarationLowering`.
        self.replacements: dict[int, int] = {}
        # The original type of each emitted value that is read like an original value.
        self.emitted_value_types: dict[int, int] = {}
        self._shapes: dict[int, NumericShape] = {}
        self._value_shapes: dict[int, NumericShape] = {}
        self._scalar_counts: dict[int, int] = {}
        # A type that is repacked only because of WGSL's rules has an empty set of widths.
        self.resized.update(find_repacked_types(index) if wgsl_layout else ())
        self.widths.update(dict.fromkeys(self.resized, frozenset[int]()))
        for type_id, declaration in index.globals.items():
            if (opcode := declaration[0]) == Op.TypeInt:
                _, _, width, *_ = declaration
                if width in widths:
                    self.widths[type_id] = frozenset([width])
                    if width < 32:
                        self.resized.add(type_id)
            elif RESULT_POSITION[opcode] == 1 and (inner := self.widths.keys() & get_operand_ids(declaration, ())):
                self.widths[type_id] = frozenset[int]().union(*map(self.widths.__getitem__, inner))
                if opcode == Op.TypeVector or (opcode in (Op.TypeStruct, *ARRAY_TYPE_OPCODES) and inner & self.resized):
                    self.resized.add(type_id)

    def get_lowered_type(self, type_id: int) -> int:
        return self.replacements.get(type_id, type_id)

    def get_original_type(self, value: int) -> int:
        if value in self.emitted_value_types:
            return self.emitted_value_types[value]
        _, type_id = self.index.get_value_type(value)[:2]
        return type_id

    def get_pointee_id(self, pointer: int) -> int:
        _, _, _, pointee_id = self.index.get_value_type(pointer)
        return pointee_id

    def is_numeric(self, type_id: int) -> bool:
        return self.index.definitions[type_id][0] in NUMERIC_TYPE_OPCODES

    def get_shape(self, type_id: int) -> NumericShape:
        if type_id not in self._shapes:
            is_vector = self.index.definitions[type_id][0] == Op.TypeVector
            lane_types = self.list_constituents(type_id) if is_vector else [type_id]
            match self.index.definitions[scalar_type := lane_types[0]]:
                case (Op.TypeBool as opcode, _):
                    width, signed = 1, False
                case ((Op.TypeInt | Op.TypeFloat) as opcode, _, width, *signedness):
                    signed = opcode == Op.TypeInt and any(signedness)
                case _:
                    raise LoweringError(f"pointer or opaque type %{type_id} is used with a polyfilled integer")
            if width not in (1, 8, 16, 32, 64):
                raise LoweringError(f"a {width}-bit scalar is combined with a polyfilled integer")
            is_lowered = scalar_type in self.widths
            self._shapes[type_id] = NumericShape(opcode, width, signed, len(lane_types), scalar_type, is_lowered)
        return self._shapes[type_id]

    def get_value_shape(self, value: int) -> NumericShape:
        if (shape := self._value_shapes.get(value)) is None:
            shape = self._value_shapes[value] = self.get_shape(self.get_original_type(value))
        return shape

    def list_constituents(self, type_id: int) -> Sequence[int]:
        """Return the type of each member, element, column or component of a composite type."""
        if self._count_scalars(type_id) > MAX_SCALAR_COUNT:
            raise LoweringError(f"a value of more than {MAX_SCALAR_COUNT} scalars is copied at once; copy it in a loop")
        inner_types, repeat_count = self._decompose_type(type_id)
        return inner_types * repeat_count

    def _decompose_type(self, type_id: int) -> tuple[list[int], int]:
        match self.index.definitions[type_id]:
            case (Op.TypeStruct, _, *member_types):
                return member_types, 1
            case (Op.TypeVector | Op.TypeMatrix, _, element_type, count):
                return [element_type], count
            case (Op.TypeArray, _, element_type, length) if (size := self.index.get_constant_bits(length)) is not None:
                return [element_type], size
        raise LoweringError(f"cannot copy type %{type_id}, a pointer or an array without a constant length")

    def _count_scalars(self, type_id: int) -> int:
        if self.index.definitions[type_id][0] in (Op.TypeInt, Op.TypeFloat, Op.TypeBool):
            return 1
        if type_id not in self._scalar_counts:
            inner_types, repeat_count = self._decompose_type(type_id)
            self._scalar_counts[type_id] = repeat_count * max(1, sum(map(self._count_scalars, inner_types)))
        return self._scalar_counts[type_id]
