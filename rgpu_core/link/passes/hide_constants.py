"""Makes constants run-time values where a WGSL compiler would reject them, or the expression that they form.

WGSL has no infinite or NaN literal, and it evaluates constant expressions when the shader is created, where an overflow
or a division by zero is an error. A value that is loaded from a function's variable is not evaluated, and is still
uniform. This pass runs after spirv-opt, which would fold the load.
"""

from rgpu_core.devices.wgsl_constants import find_rejected_operands, find_unrepresentable_constants
from rgpu_core.spirv.blocks import split_blocks
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_bit_width, get_id_positions


def hide_constants(index: ModuleIndex) -> Module:
    constant_ids = find_unrepresentable_constants(index)
    builder = ModuleBuilder(index)
    initializers = {}
    for position, declaration in enumerate(builder.sections.globals):
        match declaration:
            case (Op.Variable, pointer_type, variable, StorageClass.Private, value) if value in constant_ids:
                builder.sections.globals[position] = (Op.Variable, pointer_type, variable, StorageClass.Private)
                initializers[variable] = value
    variables_by_function = {entry.function: index.get_used_variables(entry) for entry in index.entry_points}
    is_changed = bool(initializers)
    for position, function in enumerate(index.functions.values()):
        rejected_operands = dict(find_rejected_operands(index, function.instructions, include_foldable=True))
        variables = filter(initializers.__contains__, variables_by_function.get(function.id, ()))
        stores: list[Instruction] = [(Op.Store, variable, initializers[variable]) for variable in variables]
        if stores or rejected_operands or not constant_ids.isdisjoint(index.get_used_ids(function.id)):
            hider = _ConstantHider(builder, constant_ids, rejected_operands)
            builder.sections.functions[position] = hider.rewrite_function(function.instructions, stores)
            is_changed = True
    return builder.build_module() if is_changed else index.module


class _ConstantHider:
    """Rewrites one function. The replacement of every constant is computed at the start of its entry block."""

    def __init__(
        self, builder: ModuleBuilder, constant_ids: set[int], rejected_operands: dict[Instruction, int]
    ) -> None:
        self._builder, self._index = builder, builder.index
        self._constant_ids, self._rejected_operands = constant_ids, rejected_operands
        self._replacements: dict[int, int] = {}
        self._variables: list[Instruction] = []
        self._prologue: list[Instruction] = []

    def rewrite_function(self, instructions: list[Instruction], stores: list[Instruction]) -> list[Instruction]:
        function = split_blocks(self._index, instructions)
        entry_block = next(iter(function.blocks.values()))
        entry_block.body[:0] = stores
        body: list[Instruction] = []
        for instruction in entry_block.body:
            match instruction:
                case (Op.Variable, pointer_type, variable, storage_class, value) if value in self._constant_ids:
                    self._variables.append((Op.Variable, pointer_type, variable, storage_class))
                    body.append((Op.Store, variable, value))
                case _:
                    (self._variables if instruction[0] == Op.Variable else body).append(instruction)
        entry_block.body = body
        for block in function.blocks.values():
            block.body = list(map(self._rewrite_instruction, block.body))
            block.terminator = self._rewrite_instruction(block.terminator)
        entry_block.body[:0] = [*self._variables, *self._prologue]
        return function.list_instructions()

    def _rewrite_instruction(self, instruction: Instruction) -> Instruction:
        words, rejected_position = list(instruction), self._rejected_operands.get(instruction)
        for position in get_id_positions(instruction, self._index.wide_selectors):
            if position == rejected_position or words[position] in self._constant_ids:
                words[position] = self._hide_constant(words[position])
        return tuple(words)

    def _hide_constant(self, constant_id: int) -> int:
        if constant_id not in self._replacements:
            opcode, type_id, _, *operands = self._index.definitions[constant_id]
            if constant_id not in self._constant_ids:
                initializer = (
                    self._builder.declare_global(Op.ConstantNull, type_id) if opcode == Op.Undef else constant_id
                )
                value = self._emit_load(type_id, initializer)
            elif opcode == Op.Constant:
                bits_type = self._builder.declare_uint_type(get_bit_width(self._index.definitions[type_id]) or 32)
                bits = self._emit_load(bits_type, self._builder.declare_global(Op.Constant, bits_type, *operands))
                value = self._emit_value(Op.Bitcast, type_id, bits)
            else:
                parts = [self._hide_constant(part) if part in self._constant_ids else part for part in operands]
                value = self._emit_value(Op.CompositeConstruct, type_id, *parts)
            self._replacements[constant_id] = value
        return self._replacements[constant_id]

    def _emit_load(self, type_id: int, initializer: int) -> int:
        pointer_type = self._builder.declare_global(Op.TypePointer, StorageClass.Function, type_id)
        variable = self._builder.allocate_id()
        self._variables.append((Op.Variable, pointer_type, variable, StorageClass.Function, initializer))
        return self._emit_value(Op.Load, type_id, variable)

    def _emit_value(self, opcode: int, type_id: int, *operands: int) -> int:
        result = self._builder.allocate_id()
        self._prologue.append((opcode, type_id, result, *operands))
        return result
