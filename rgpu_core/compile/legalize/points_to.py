"""A flow-insensitive points-to analysis of one function, which contains every use of its pointers after inlining."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from math import gcd

from rgpu_core.compile.legalize.layout import POINTER_SIZE, TypeLayout
from rgpu_core.compile.legalize.sites import Congruence, SiteFinder, Target
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Op
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_id

type Targets = Mapping[Target, Congruence]
# The targets of each pointer in a value, by its byte offset in that value.
type Provenance = Mapping[int, Targets]

POINTER_OFFSET_OPCODES = (Op.PtrAccessChain, Op.InBoundsPtrAccessChain)
CAST_OPCODES = (Op.Bitcast, Op.CopyObject, Op.ConvertPtrToU, Op.ConvertUToPtr)
UNKNOWN_TARGET = Target(0)
_UNKNOWN: Provenance = {0: {UNKNOWN_TARGET: Congruence(0, 0)}}
# An integer that was cast to a pointer. The payload of an enum can be one in a variant without a pointer.
_INTEGER_TARGET = Target(-1)
_ARITHMETIC_OPCODES = (Op.IAdd, Op.ISub, Op.BitwiseAnd, Op.BitwiseOr, Op.BitwiseXor)
_TRANSFER_OPCODES = frozenset({
    *ACCESS_CHAIN_OPCODES, *POINTER_OFFSET_OPCODES, *CAST_OPCODES, *_ARITHMETIC_OPCODES, Op.Phi, Op.Select, Op.Load,
    Op.Store, Op.CopyMemorySized, Op.CompositeConstruct, Op.CompositeExtract, Op.CompositeInsert,
})  # fmt: skip


class PointsToAnalysis:
    """`unsupported_ids` are the globals that the backend could not translate, whose values are therefore unknown."""

    def __init__(self, layout: TypeLayout, body: Sequence[Instruction], unsupported_ids: Container[int]) -> None:
        self._layout, self._unsupported_ids = layout, unsupported_ids
        self.values: dict[int, dict[int, dict[Target, Congruence]]] = {}
        self._memory: dict[int, dict[Congruence, dict[Target, Congruence]]] = defaultdict(dict)
        instructions = [instruction for instruction in body if instruction[0] in _TRANSFER_OPCODES]
        self._has_changed = True
        while self._has_changed:
            self._has_changed = False
            for instruction in instructions:
                for provenance in self._transfer(instruction):
                    for slot, targets in provenance.items():
                        if targets:
                            slots = self.values.setdefault(get_result_id(instruction), {})
                            self._join(slots.setdefault(slot, {}), targets)

    def get_accessed_targets(self, pointer: int) -> Targets:
        """There is no target if `pointer` is always null or undefined, so that an access is unreachable."""
        targets = dict(self._get_targets(pointer))
        return _UNKNOWN[0] if targets.pop(_INTEGER_TARGET, None) and not targets else targets

    def _get_targets(self, pointer: int) -> Targets:
        return self._get_provenance(pointer).get(0, {})

    def _get_provenance(self, value: int) -> Provenance:
        if value in self.values:
            return self.values[value]
        opcode = self._layout.get_opcode(value)
        if opcode in _TRANSFER_OPCODES or not self._layout.get_pointee_type(value):
            return {}
        if opcode == Op.Variable and value not in self._unsupported_ids:
            self.values[value] = {0: {Target(value): Congruence(0, 0)}}
            return self.values[value]
        return {} if opcode in (Op.Undef, Op.ConstantNull) and value not in self._unsupported_ids else _UNKNOWN

    def _join(self, destination: dict[Target, Congruence], source: Targets) -> None:
        for target, offsets in list(source.items()):
            previous = destination.get(target)
            if previous != (joined := previous.join(offsets) if previous else offsets):
                destination[target] = joined
                self._has_changed = True

    def _transfer(self, instruction: Instruction) -> Sequence[Provenance]:
        """Return the provenances whose union is that of the result."""
        layout, get_provenance = self._layout, self._get_provenance
        match instruction:
            case (Op.Load, type_id, _, pointer, *_):
                if any(self._memory[target.variable] for target in self._get_targets(pointer)):
                    return [self._read(pointer, range(0, layout.get_extent(type_id) - POINTER_SIZE + 1, POINTER_SIZE))]
            case (Op.Store, pointer, value, *_):
                self._write(pointer, get_provenance(value))
            case (Op.CopyMemorySized, destination, source, size, *_):
                slots = range(0, layout.get_signed_constant(size) or 0, POINTER_SIZE)
                self._write(destination, self._read(source, slots))
            case (Op.Phi, _, _, *operands):
                return [get_provenance(value) for value in operands[::2]]
            case (Op.Select, _, _, _, *operands):
                return [get_provenance(value) for value in operands]
            case (Op.CompositeExtract, type_id, _, composite, *indices) if provenance := get_provenance(composite):
                start, extent = self._compute_part_offset(composite, indices), layout.get_extent(type_id)
                return [{slot - start: targets for slot, targets in provenance.items() if 0 <= slot - start < extent}]
            case (Op.CompositeInsert, _, _, value, composite, *indices):
                return [dict(get_provenance(composite)), self._place_part(value, composite, indices)]
            case (Op.CompositeConstruct, _, result, *parts):
                return [self._place_part(value, result, [index]) for index, value in enumerate(parts)]
            case (Op.AccessChain | Op.InBoundsAccessChain, _, _, base, *_):
                if (offset := layout.compute_chain_offset(instruction)) is None:
                    return [_UNKNOWN]
                return [self._shift(base, offset.constant, gcd(*(stride for _, stride in offset.terms)))]
            case (Op.PtrAccessChain | Op.InBoundsPtrAccessChain, _, _, base, count, *indices):
                sizes, constant = (
                    layout.get_possible_sizes(layout.get_pointee_type(base)),
                    layout.get_signed_constant(count),
                )
                if indices or not sizes:
                    return [_UNKNOWN]
                is_constant = constant is not None and len(sizes) == 1
                return [
                    self._shift(base, (constant or 0) * min(sizes), 0)
                    if is_constant
                    else self._shift(base, 0, gcd(*sizes))
                ]
            case (opcode, _, result, value) if opcode in CAST_OPCODES:
                is_from_integer = layout.get_pointee_type(result) and not layout.get_pointee_type(value)
                if is_from_integer and layout.get_signed_constant(value) is None:
                    return [get_provenance(value), {0: {_INTEGER_TARGET: Congruence(0, 0)}}]
                return [self._narrow_to_array(value, result) or get_provenance(value)]
            case (opcode, _, _, left, right) if opcode in _ARITHMETIC_OPCODES:
                # The difference of two addresses is a length. Any other result could be cast to a pointer.
                has_address = left in self.values or (opcode != Op.ISub and right in self.values)
                is_difference = opcode == Op.ISub and layout.get_opcode(right) in (Op.ConvertPtrToU, Op.Bitcast)
                return [_UNKNOWN] if has_address and not is_difference else []
        return []

    def _shift(self, pointer: int, constant: int, stride: int) -> Provenance:
        return {0: {target: offsets.add(constant, stride) for target, offsets in self._get_targets(pointer).items()}}

    def _narrow_to_array(self, pointer: int, result: int) -> Provenance | None:
        """A slice that is coerced from an array cannot reach the array's neighbors."""
        layout = self._layout
        array_type, slice_type = layout.get_pointee_type(pointer), layout.get_pointee_type(result)
        match layout.definitions.get(array_type), layout.definitions.get(slice_type):
            case (Op.TypeArray, _, element_type, _), (Op.TypeRuntimeArray, _, slice_element) if (
                element_type == slice_element
            ):
                narrowed: dict[Target, Congruence] = {}
                for target, offsets in self._get_targets(pointer).items():
                    is_array = target.variable > 0 and SiteFinder(layout, target, array_type).is_exact(offsets)
                    key = Target(target.variable, array_type) if is_array else target
                    narrowed[key] = narrowed.get(key, offsets).join(offsets)
                return {0: narrowed}
        return None

    def _compute_part_offset(self, composite: int, indices: Sequence[int]) -> int:
        type_id, offset = self._layout.get_value_type(composite), 0
        for index in indices:
            if sequence := self._layout.get_sequence(type_id):
                start, type_id = index * sequence.stride, sequence.element_type
            else:
                start, type_id = self._layout.list_parts(type_id)[index]
            offset += start
        return offset

    def _place_part(self, value: int, composite: int, indices: Sequence[int]) -> Provenance:
        provenance = self._get_provenance(value)
        start = self._compute_part_offset(composite, indices) if provenance else 0
        return {start + slot: targets for slot, targets in provenance.items()}

    def _read(self, pointer: int, slots: Sequence[int]) -> Provenance:
        provenance: dict[int, dict[Target, Congruence]] = {}
        for target, offsets in self._get_targets(pointer).items() if slots else ():
            for stored_offsets, stored_targets in self._memory[target.variable].items():
                for slot in slots:
                    if stored_offsets.intersects(offsets.add(slot, 0)):
                        targets = provenance.setdefault(slot, {})
                        for key, value in stored_targets.items():
                            targets[key] = targets.get(key, value).join(value)
        return provenance

    def _write(self, pointer: int, provenance: Provenance) -> None:
        for target, offsets in self._get_targets(pointer).items():
            for slot, targets in provenance.items():
                self._join(self._memory[target.variable].setdefault(offsets.add(slot, 0), {}), targets)
