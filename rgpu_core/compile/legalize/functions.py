"""Rewrites one function so that its only pointers are variables and access chains into them."""

from collections.abc import Container, Sequence
from itertools import batched

from rgpu_core.compile.legalize.address_space import AddressSpace
from rgpu_core.compile.legalize.emitter import Declarations, Emitter
from rgpu_core.compile.legalize.layout import UNSIZED, ByteOffset, UnsupportedAccessError
from rgpu_core.compile.legalize.memory import Access, MemoryLowering
from rgpu_core.compile.legalize.points_to import CAST_OPCODES, POINTER_OFFSET_OPCODES, UNKNOWN_TARGET, PointsToAnalysis
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Op, StorageClass
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_id_positions, get_operand_ids, get_result_id, get_result_type

_COMPARISONS = {Op.PtrEqual: Op.IEqual, Op.PtrNotEqual: Op.INotEqual}
# These instructions treat a pointer operand as a value.
_VALUE_OPCODES = frozenset({
    *CAST_OPCODES, *POINTER_OFFSET_OPCODES, *_COMPARISONS, Op.Phi, Op.Select, Op.Undef, Op.CopyMemorySized,
    Op.CompositeConstruct, Op.CompositeExtract, Op.CompositeInsert,
})  # fmt: skip
_AGGREGATE_OPCODES = (Op.TypeStruct, Op.TypeArray)


class FunctionRewriter:
    def __init__(
        self, declarations: Declarations, body: Sequence[Instruction], interface_types: Container[int]
    ) -> None:
        self._declarations, self._layout, self._interface_types = declarations, declarations.layout, interface_types
        self._builder, self._wide_selectors = declarations.builder, declarations.layout.index.wide_selectors
        self._body = self._normalize(body)
        # The pointers that remain pointers. Any other pointer keeps its id, as a `u32`.
        self._direct_ids = self._layout.index.variables.keys() - declarations.zombies.keys()
        # The address id of each direct pointer that is also used as a value.
        self._address_ids: dict[int, int] = {}
        self._classify_pointers()
        self._emitter = Emitter(declarations)
        self.has_unsupported_access = False

    @property
    def has_pointer_values(self) -> bool:
        pointers = (
            result for result in map(get_result_id, self._body) if result and self._layout.get_pointee_type(result)
        )
        return bool(self._address_ids) or not self._direct_ids.issuperset(pointers)

    def rewrite(self) -> list[Instruction]:
        """Raises `UnsupportedAccessError` if the function as a whole cannot be translated."""
        emitter, last_labels, label = self._emitter, {}, 0
        self._analysis = PointsToAnalysis(self._layout, self._body, self._declarations.zombies)
        prologue_end = max(
            index for index, (opcode, *_) in enumerate(self._body) if opcode in (Op.Variable, Op.Function)
        )
        prologue_end = max(prologue_end, next(index for index, item in enumerate(self._body) if item[0] == Op.Label))
        for index, instruction in enumerate(self._body):
            if instruction[0] == Op.Label:
                _, label = instruction
            try:
                with emitter.discard_on_error():
                    self._rewrite_instruction(instruction)
            except UnsupportedAccessError as error:
                self._emit_unsupported(instruction, str(error))
            last_labels[label] = emitter.label
            if index == prologue_end:
                self._address_space = self._create_address_space()
                self._memory = MemoryLowering(emitter, self._address_space, self._interface_types)
        for index, instruction in enumerate(emitter.code):
            match instruction:
                case (Op.Phi, type_id, result, *operands) if result in self._layout.definitions:
                    pairs = {last_labels[parent]: value for value, parent in batched(operands, 2, strict=True)}
                    emitter.code[index] = (
                        Op.Phi,
                        type_id,
                        result,
                        *(word for pair in pairs.items() for word in pair[::-1]),
                    )
        return emitter.code

    def _normalize(self, body: Sequence[Instruction]) -> list[Instruction]:
        """Express typed copies and casts of aggregates as loads and stores."""
        layout, variables, code = self._layout, [], list[Instruction]()

        def define(opcode: int, type_id: int, *operands: int) -> Instruction:
            result = self._builder.allocate_id()
            layout.definitions[result] = (opcode, type_id, result, *operands)
            return layout.definitions[result]

        def declare_pointer_type(pointee: int) -> int:
            type_id = self._builder.declare_global(Op.TypePointer, StorageClass.Generic, pointee)
            layout.definitions[type_id] = (Op.TypePointer, type_id, StorageClass.Generic, pointee)
            return type_id

        for instruction in body:
            match instruction:
                case (Op.CopyMemory, destination, source):
                    load = define(Op.Load, layout.get_pointee_type(source), source)
                    code += (load, (Op.Store, destination, get_result_id(load)))
                case (Op.Bitcast, type_id, result, value) if is_aggregate_cast(self._declarations, instruction):
                    variables.append(
                        define(Op.Variable, declare_pointer_type(layout.get_value_type(value)), StorageClass.Function)
                    )
                    variable = get_result_id(variables[-1])
                    cast = define(Op.Bitcast, declare_pointer_type(type_id), variable)
                    code += ((Op.Store, variable, value), cast, (Op.Load, type_id, result, get_result_id(cast)))
                # rust-gpu's linker gives such a branch two entries in each OpPhi, which is invalid.
                case (Op.BranchConditional, _, true_label, false_label) if true_label == false_label:
                    code.append((Op.Branch, true_label))
                case _:
                    code.append(instruction)
        start = next(index for index, instruction in enumerate(code, 1) if instruction[0] == Op.Label)
        return [*code[:start], *variables, *code[start:]]

    def _classify_pointers(self) -> None:
        layout, used_as_values = self._layout, list[int]()
        for instruction in self._body:
            opcode, result = instruction[0], get_result_id(instruction)
            if opcode in _VALUE_OPCODES:
                used_as_values += get_operand_ids(instruction, ())
            elif opcode == Op.Store:
                _, _, value, *_ = instruction
                used_as_values.append(value)
            elif opcode in ACCESS_CHAIN_OPCODES:
                _, _, _, base, *_ = instruction
                offset = layout.compute_chain_offset(instruction)
                if base in self._direct_ids and (offset is None or offset.is_valid_chain):
                    self._direct_ids.add(result)
                else:
                    used_as_values.append(base)
            elif opcode != Op.Load and result and layout.get_pointee_type(result):
                self._direct_ids.add(result)
        for value in used_as_values:
            if value in self._direct_ids and value not in self._address_ids:
                self._address_ids[value] = self._builder.allocate_id()
                match layout.definitions[value]:
                    case (Op.AccessChain | Op.InBoundsAccessChain, _, _, base, *_):
                        used_as_values.append(base)

    def _create_address_space(self) -> AddressSpace:
        layout, analysis = self._layout, self._analysis
        variables = [value for value in self._address_ids if layout.get_opcode(value) == Op.Variable]
        buffers = {
            variable for variable in variables if layout.get_extent(layout.get_pointee_type(variable)) == UNSIZED
        }
        distinct_buffers: set[int] = set()
        for instruction in self._body if len(buffers) > 1 else ():
            # Two buffers need different addresses if one value can refer to both, or if their pointers are compared.
            is_memory_access = instruction[0] in (Op.Store, Op.CopyMemorySized, Op.CompositeInsert)
            operands = () if is_memory_access else get_operand_ids(instruction, self._wide_selectors)
            targets = (
                analysis.values.get(operand, {}).get(0, {}) for operand in (get_result_id(instruction), *operands)
            )
            if len(mixed := buffers.intersection(target.variable for group in targets for target in group)) > 1:
                distinct_buffers |= mixed
        address_space = AddressSpace(self._emitter, variables, distinct_buffers)
        for variable in variables:
            self._emit_copy(self._declarations.uint_type, self._address_ids[variable], address_space.bases[variable])
        return address_space

    def _convert_value(self, value: int) -> int:
        if value in self._address_ids:
            return self._address_ids[value]
        return self._declarations.convert_global(value) if value in self._layout.index.globals else value

    def _emit_copy(self, type_id: int, result: int, value: int) -> None:
        self._emitter.append((Op.CopyObject, type_id, result, value))

    def _create_access(self, pointer: int) -> Access:
        return Access(
            self._convert_value(pointer),
            self._analysis.get_accessed_targets(pointer),
            self._layout.get_pointee_type(pointer),
        )

    def _rewrite_instruction(self, instruction: Instruction) -> None:
        layout, emitter, convert = self._layout, self._emitter, self._convert_value
        opcode, result, type_id = instruction[0], get_result_id(instruction), get_result_type(instruction)
        new_type = type_id and convert(type_id)
        match instruction:
            case (Op.Variable, _, _, *operands):
                emitter.append(
                    (opcode, self._declarations.get_pointer_type(layout.get_pointee_type(result)), result, *operands)
                )
            case (Op.AccessChain | Op.InBoundsAccessChain, _, _, base, *indices):
                if is_direct := result in self._direct_ids:
                    pointer_type = self._declarations.get_pointer_type(layout.get_pointee_type(result))
                    emitter.append((opcode, pointer_type, result, base, *indices))
                if not is_direct or result in self._address_ids:
                    self._emit_offset(convert(result), base, layout.compute_chain_offset(instruction))
            case (Op.PtrAccessChain | Op.InBoundsPtrAccessChain, _, _, base, count, *indices):
                size = None if indices else self._find_pointee_size(base)
                self._emit_offset(result, base, None if size is None else ByteOffset(0, ((count, size),)))
            case (_, _, _, value) if opcode in CAST_OPCODES and (layout.get_pointee_type(value) or new_type != type_id):
                source_type = convert(layout.get_value_type(value))
                is_same_size = layout.get_extent(layout.get_value_type(value)) == layout.get_extent(type_id)
                cast = Op.CopyObject if source_type == new_type else Op.Bitcast if is_same_size else Op.UConvert
                emitter.append((cast, new_type, result, convert(value)))
            case (Op.Load, _, _, pointer) if pointer not in self._direct_ids:
                self._emit_copy(
                    new_type, result, self._memory.emit_load(self._create_access(pointer)._replace(type_id=type_id))
                )
            case (Op.Store, pointer, value) if pointer not in self._direct_ids:
                access = self._create_access(pointer)._replace(type_id=layout.get_value_type(value))
                self._memory.emit_store(access, convert(value))
            case (Op.Store, pointer, value):
                emitter.append((opcode, pointer, convert(value)))
            case (Op.CopyMemorySized, destination, source, size_id):
                if (size := layout.get_signed_constant(size_id)) is None:
                    raise UnsupportedAccessError("cannot memcpy dynamically sized data")
                self._memory.emit_copy(self._create_access(destination), self._create_access(source), size)
            case _ if opcode in _VALUE_OPCODES:
                words = [_COMPARISONS.get(opcode, opcode), *instruction[1:]]
                for position in get_id_positions(instruction, ()):
                    words[position] = convert(words[position])
                emitter.append(tuple(words))
            case _:
                self._rewrite_pointer_use(instruction)

    def _rewrite_pointer_use(self, instruction: Instruction) -> None:
        """Rewrite any other instruction. Its pointer operands must be pointers again."""
        layout, emitter, words, result = self._layout, self._emitter, list(instruction), get_result_id(instruction)
        pointer_positions = []
        for position in get_id_positions(instruction, self._wide_selectors):
            if not layout.get_pointee_type(words[position]):
                words[position] = self._convert_value(words[position])
            elif words[position] not in self._direct_ids:
                pointer_positions.append(position)
        if result in self._direct_ids:
            if pointer_positions or result in self._address_ids:
                raise UnsupportedAccessError("cannot use the pointer that this instruction produces as a value")
            emitter.append(instruction)
        elif not pointer_positions:
            emitter.append(tuple(words))
        else:
            result_type = get_result_type(tuple(words))
            has_value = bool(result) and layout.get_opcode(get_result_type(instruction)) != Op.TypeVoid

            def emit_use(positions: Sequence[int], operands: list[int]) -> int:
                if not positions:
                    if result:
                        opcode, _, _, *arguments = operands
                        return emitter.emit(opcode, result_type, *arguments)
                    emitter.append(tuple(operands))
                    return 0
                position, *remaining = positions
                return self._memory.emit_pointer_use(
                    self._create_access(operands[position]),
                    lambda pointer: emit_use(remaining, [*operands[:position], pointer, *operands[position + 1 :]]),
                    result_type if has_value else 0,
                )

            value = emit_use(pointer_positions, words)
            if has_value:
                self._emit_copy(result_type, result, value)

    def _find_pointee_size(self, pointer: int) -> int | None:
        layout, pointee = self._layout, self._layout.get_pointee_type(pointer)
        sizes = layout.get_possible_sizes(pointee)
        if len(sizes) > 1:
            variables = [
                target.variable for target in self._analysis.get_accessed_targets(pointer) if target != UNKNOWN_TARGET
            ]
            strides = [layout.find_strides(layout.get_pointee_type(variable), pointee) for variable in variables]
            sizes = set().union(*strides) if all(strides) else set()
        return min(sizes) if len(sizes) == 1 else None

    def _emit_offset(self, result: int, base: int, offset: ByteOffset | None) -> None:
        emitter, uint_type = self._emitter, self._declarations.uint_type
        if offset is None:
            self.has_unsupported_access = True
            emitter.append((Op.Undef, uint_type, result))
            self._declarations.mark_zombie(result, "cannot offset a pointer to a type whose size is ambiguous")
            return
        address = emitter.emit_uint(Op.IAdd, self._convert_value(base), offset.constant)
        for index, stride in offset.terms:
            address = emitter.emit(Op.IAdd, uint_type, address, emitter.emit_uint(Op.IMul, index, stride))
        self._emit_copy(uint_type, result, address)

    def _emit_unsupported(self, instruction: Instruction, reason: str) -> None:
        """Emit an instruction with the same effect on liveness, which the linker reports unless it is dead."""
        emitter, declarations, result = self._emitter, self._declarations, get_result_id(instruction)
        self.has_unsupported_access = True
        if instruction[0] not in (Op.Load, Op.Store, Op.CopyMemorySized):
            raise UnsupportedAccessError(reason)
        zero, uint_type = self._builder.declare_uint_constant(0), declarations.uint_type
        pointee = get_result_type(instruction) or uint_type
        pointers = (operand for operand in get_operand_ids(instruction, ()) if self._layout.get_pointee_type(operand))
        address = self._convert_value(next(pointers))
        pointer = declarations.mark_zombie(
            emitter.emit(Op.ConvertUToPtr, declarations.get_pointer_type(pointee), address), reason
        )
        emitter.append(
            (Op.Load, self._convert_value(pointee), result, pointer) if result else (Op.Store, pointer, zero)
        )


def is_aggregate_cast(declarations: Declarations, cast: Instruction) -> bool:
    _, type_id, _, value = cast
    layout = declarations.layout
    return any(layout.get_opcode(side) in _AGGREGATE_OPCODES for side in (type_id, layout.get_value_type(value)))
