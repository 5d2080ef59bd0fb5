"""Divergence analysis: finds the values that may differ between the invocations of one draw or workgroup."""

from collections import defaultdict
from collections.abc import Iterator

from rgpu_core.link.analysis.instructions import filter_by_opcode, get_storage_class
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, BuiltIn, Decoration, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex, SpirvFunction
from rgpu_core.spirv.operands import get_operand_ids, get_result_id, get_result_type

# Uniform operands give a uniform result. The opcodes of composites, conversions, arithmetic, comparisons and bit
# operations are contiguous ranges in the specification.
_ARITHMETIC_OPCODES = (*range(Op.VectorExtractDynamic, Op.Transpose + 1), *range(Op.ConvertFToU, Op.BitCount + 1))
_PURE_OPCODES = frozenset({*_ARITHMETIC_OPCODES, *ACCESS_CHAIN_OPCODES, Op.Load, Op.ArrayLength, Op.Undef, Op.ExtInst})
_UNIFORM_BUILT_INS = (BuiltIn.DrawIndex, BuiltIn.NumWorkgroups, BuiltIn.WorkgroupId)


def find_divergent_values(index: ModuleIndex) -> set[int]:
    """Return every value that is not proven to depend only on constants and on uniform read-only memory."""
    divergent_ids = [variable for variable in index.variables if not _is_uniform_variable(index, variable)]
    dependents, parameters = defaultdict(list), defaultdict(list)
    for function in index.functions.values():
        parameters[function.id] = filter_by_opcode(function.instructions, Op.FunctionParameter)
    for function in index.functions.values():
        for source, dependent in (*_find_branch_dependencies(index, function), *_find_loop_escapes(index, function)):
            dependents[source].append(dependent)
        # The function's id represents its control flow: a divergent branch may make the return value divergent.
        for instruction in function.instructions:
            match instruction:
                case (Op.BranchConditional | Op.Switch | Op.ReturnValue, value, *_):
                    dependents[value].append(function.id)
                case (Op.FunctionCall, _, result, callee, *arguments):
                    dependents[callee].append(result)
                    for argument, parameter in zip(arguments, parameters[callee], strict=False):
                        dependents[argument].append(get_result_id(parameter))
                case (Op.ArrayLength, _, _, structure, *_) if structure in index.variables:
                    continue
                case (Op.Phi, _, result, *incoming):
                    for value in incoming[::2]:
                        dependents[value].append(result)
                case (opcode, _, result, *_) if opcode in _PURE_OPCODES:
                    for operand in get_operand_ids(instruction, ()):
                        dependents[operand].append(result)
                case (opcode, *_) if get_result_type(instruction) and opcode not in (Op.Function, Op.FunctionParameter):
                    divergent_ids.append(get_result_id(instruction))
    for value in divergent_ids:
        divergent_ids += dependents.pop(value, ())
    return set(divergent_ids)


def _find_branch_dependencies(index: ModuleIndex, function: SpirvFunction) -> Iterator[tuple[int, int]]:
    """Yield (source, dependent) pairs. A merge block's label represents all branches between its header and it.

    This relies on the compiler emitting the blocks of a selection or loop between the header and the merge block.
    """
    merge_stack, visited_blocks = [function.id], set[int]()
    block = construct = function.id
    for instruction in function.instructions:
        match instruction:
            case (Op.Label, label):
                visited_blocks.add(block)
                block, construct = label, merge_stack[-1]
                if block == construct:
                    yield merge_stack.pop(), merge_stack[-1]
            case (Op.SelectionMerge | Op.LoopMerge, merge_block, *_):
                merge_stack.append(merge_block)
            case (Op.BranchConditional | Op.Switch, condition, *_):
                yield condition, merge_stack[-1]
            case (Op.Phi, _, result, *incoming):
                # Back edges are ignored: all invocations that remain in a loop are in the same iteration.
                edges = zip(incoming[::2], incoming[1::2], strict=False)
                values = {value for value, predecessor in edges if predecessor in visited_blocks}
                if sum(index.definitions[value][0] != Op.Undef for value in values) > 1:
                    yield construct, result


def _find_loop_escapes(index: ModuleIndex, function: SpirvFunction) -> Iterator[tuple[int, int]]:
    """Yield (function id, value) for values used outside their loop, which invocations may exit at different times."""
    body = function.instructions
    labels = {get_result_id(label): position for position, label in enumerate(body) if label[0] == Op.Label}
    innermost_loops: dict[int, range] = {}
    block_start = 0
    for position, instruction in enumerate(body):
        match instruction:
            case (Op.Label, _):
                block_start = position
            case (Op.LoopMerge, merge_block, *_):
                loop = range(block_start, labels.get(merge_block, position))
                innermost_loops |= {get_result_id(body[inner]): loop for inner in loop if get_result_type(body[inner])}
    for position, instruction in enumerate(body if innermost_loops else ()):
        for value in innermost_loops.keys() & get_operand_ids(instruction, index.wide_selectors):
            if position not in innermost_loops[value]:
                yield function.id, value


def _is_uniform_variable(index: ModuleIndex, variable: int) -> bool:
    storage_class = get_storage_class(index, variable)
    if storage_class == StorageClass.Input:
        return index.get_decoration_value(variable, Decoration.BuiltIn) in _UNIFORM_BUILT_INS
    is_constant = storage_class in (StorageClass.PushConstant, StorageClass.Uniform, StorageClass.UniformConstant)
    return is_constant or Decoration.NonWritable in index.get_decorations(variable)
