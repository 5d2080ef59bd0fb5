"""Prevents spirv-opt from folding the instructions that it folds incorrectly. docs/linking.md lists them.

Every operand of such an instruction is routed through an OpSelect on a specialization constant, which is opaque to
the optimizer. The constant is true and has no SpecId, so the semantics of the module do not change.
"""

from collections.abc import Iterable

from rgpu_core.link.analysis.instructions import filter_by_opcode, is_sign_bit_clear
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Glsl, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_result_id
from rgpu_core.spirv.types import get_scalar_type

_SIGNED_MIN_MAX = (Glsl.SMin, Glsl.SMax, Glsl.SClamp)
_MIN_MAX = (*_SIGNED_MIN_MAX, Glsl.UMin, Glsl.UMax, Glsl.UClamp)
_FLOAT_CONVERSIONS = (Op.ConvertSToF, Op.ConvertUToF, Op.ConvertFToS)
_AFFECTED_OPCODES = {Op.ExtInst, Op.Bitcast, Op.Switch, *_FLOAT_CONVERSIONS, Op.SConvert, Op.SDiv, Op.SRem, Op.SMod}


def guard_operands(index: ModuleIndex, *, fold_widenings: bool) -> tuple[Module, frozenset[int]]:
    """Return the optimizer's input and the condition ids for `remove_operand_guards`.

    `fold_widenings` is for unrepaired rust-gpu output, where the optimizer's bug cancels that of the compiler's casts.
    """
    instructions = index.module.instructions
    opcodes = _AFFECTED_OPCODES - {Op.SConvert} if fold_widenings else _AFFECTED_OPCODES
    candidates = [instruction for instruction in instructions if instruction[0] in opcodes]
    hazards = {instruction for instruction in candidates if _is_folded_incorrectly(index, instruction)}
    # Inlining and folding can make any negation adjacent to any division.
    if not all(_is_negatable(index, division) for division in filter_by_opcode(candidates, Op.SDiv)):
        negations = filter_by_opcode(instructions, Op.SNegate)
        hazards.update(negation for negation in negations if _get_integer_width(index, get_result_id(negation)))
    if not hazards:
        return index.module, frozenset()

    builder = ModuleBuilder(index)
    bool_type = builder.declare_global(Op.TypeBool)
    scalar_condition = builder.add_global(Op.SpecConstantTrue, bool_type)
    conditions = {1: scalar_condition}

    def insert_guard(body: list[Instruction], position: int, value: int) -> int:
        value_type = index.get_value_type(value)
        type_id, component_count = get_result_id(value_type), value_type[-1] if value_type[0] == Op.TypeVector else 1
        if component_count not in conditions:
            vector_type = builder.declare_global(Op.TypeVector, bool_type, component_count)
            components = [scalar_condition] * component_count
            conditions[component_count] = builder.add_global(Op.SpecConstantComposite, vector_type, *components)
        zero, result = builder.declare_global(Op.ConstantNull, type_id), builder.allocate_id()
        body.insert(position, (Op.Select, type_id, result, conditions[component_count], value, zero))
        return result

    def guard_function(old_body: list[Instruction]) -> list[Instruction]:
        body: list[Instruction] = []
        for instruction in old_body:
            if instruction not in hazards:
                body.append(instruction)
            elif instruction[0] == Op.Switch:
                _, selector, *targets = instruction
                # A merge instruction must immediately precede its switch.
                position = len(body) - (body[-1][0] == Op.SelectionMerge)
                body.append((Op.Switch, insert_guard(body, position, selector), *targets))
            else:
                first_operand_index = 5 if instruction[0] == Op.ExtInst else 3
                operands = [insert_guard(body, len(body), value) for value in instruction[first_operand_index:]]
                body.append((*instruction[:first_operand_index], *operands))
        return body

    builder.sections.functions = list(map(guard_function, builder.sections.functions))
    return builder.build_module(), frozenset(conditions.values())


def remove_operand_guards(module: Module, condition_ids: frozenset[int]) -> Module:
    """The conditions become unused, and pruning removes them."""
    instructions = list(module.instructions)
    for position, instruction in enumerate(instructions if condition_ids else ()):
        match instruction:
            case (Op.Select, result_type, result, condition, value, _) if condition in condition_ids:
                instructions[position] = (Op.CopyObject, result_type, result, value)
    return module.replace_instructions(instructions)


def _is_folded_incorrectly(index: ModuleIndex, instruction: Instruction) -> bool:
    match instruction:
        case (Op.Switch, selector, *_):
            return selector in index.wide_selectors
        case (Op.ExtInst, _, result, instruction_set, number, *operands):
            is_min_max = number in _MIN_MAX and index.imports.get(instruction_set) == "GLSL.std.450"
            return is_min_max and _has_sign_mismatch(index, (result, *operands), signed=number in _SIGNED_MIN_MAX)
        case (opcode, _, *values) if opcode in _FLOAT_CONVERSIONS:
            return _has_sign_mismatch(index, values, signed=opcode != Op.ConvertUToF)
        case (Op.Bitcast, _, result, value):
            is_packing = index.get_value_type(value)[0] == Op.TypeVector != index.get_value_type(result)[0]
            return is_packing and _is_narrow(index, value)
        case (Op.SMod, _, _, _, divisor) if not _is_small_constant(index, divisor):
            return True
    opcode, _, result, value, *operands = instruction
    if not (_is_narrow(index, value) and _has_sign_mismatch(index, (value, *operands), signed=True)):
        return False
    width = _get_integer_width(index, value)
    is_widening = 0 < width < _get_integer_width(index, result)
    return opcode != Op.SConvert or (is_widening and not is_sign_bit_clear(index, value, width))


def _get_integer_width(index: ModuleIndex, value: int) -> int:
    """Return the component width of an integer scalar or vector, or 0 for any other type."""
    match get_scalar_type(index, index.get_value_type(value)):
        case (Op.TypeInt, _, width, _):
            return width
    return 0


def _has_sign_mismatch(index: ModuleIndex, values: Iterable[int], *, signed: bool) -> bool:
    scalar_types = (get_scalar_type(index, index.get_value_type(value)) for value in values)
    return any(opcode == Op.TypeInt and bool(signedness) != signed for opcode, *_, signedness in scalar_types)


def _is_narrow(index: ModuleIndex, value: int) -> bool:
    """Without the arithmetic capability, a module cannot select narrow values and has no constants of their type."""
    match get_scalar_type(index, index.get_value_type(value)):
        case (Op.TypeInt | Op.TypeFloat as opcode, _, width, *_) if width < 32:
            return f"{'Int' if opcode == Op.TypeInt else 'Float'}{width}" in index.capabilities
    return False


def _is_negatable(index: ModuleIndex, division: Instruction) -> bool:
    """Whether negating a constant operand negates the result. MIN has no negation, and MIN / -1 is undefined."""
    _, _, _, *operands = division
    return any(index.get_constant_bits(value) not in (None, 0, 1, 1 << 31, 1 << 63) for value in operands)


def _is_small_constant(index: ModuleIndex, value: int) -> bool:
    """Return whether `value` is a constant below 2**31. It is non-negative unless its type is narrow and unsigned."""
    constant = index.get_constant_bits(value)
    return constant is not None and constant < 1 << 31
