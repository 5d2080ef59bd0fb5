"""Converts slice constants, such as `const PRIMES: &[u32]`, to arrays.

The backend translates the whole allocation and drops the slice's offset in it. A constant is therefore converted only
if every use is paired with the allocation's length, which implies an offset of 0. Inlining separates the pairs, so
that is checked in the objects.
"""

from collections.abc import Iterator, Sequence

from rgpu_core.compile.legalize.layout import TypeLayout
from rgpu_core.compile.legalize.zombies import encode_zombie, find_zombies, parse_zombie
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Decoration, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_operand_ids, get_result_id, replace_ids

SLICE_CONSTANT_ERROR = "unsupported unsized `["
_WHOLE_SLICE_ERROR = "unsupported unsized constant"


def label_whole_slices(data: bytes) -> bytes:
    """Change the error of each slice constant in the object `data` that starts at its allocation's first element."""
    index = ModuleIndex(Module.from_bytes(data, "object"))
    slices = {target for target, reason in find_zombies(index).items() if reason.startswith(SLICE_CONSTANT_ERROR)}
    constants = {variable: item[-1] for variable, item in index.variables.items() if item[-1] in slices}
    for function in index.functions.values():
        if not constants.keys().isdisjoint(index.get_used_ids(function.id)):
            for variable, length in _iterate_paired_lengths(index, function.instructions, constants):
                _, _, _, *elements = index.globals[constants[variable]]
                if index.get_constant_bits(length) != len(elements):
                    slices.discard(constants[variable])
    builder = ModuleBuilder(index)
    for position, annotation in enumerate(index.sections.annotations):
        if (target := parse_zombie(annotation)[0]) in slices:
            builder.sections.annotations[position] = encode_zombie(target, _WHOLE_SLICE_ERROR)
    return builder.build_module().to_bytes()


def _iterate_paired_lengths(
    index: ModuleIndex, body: Sequence[Instruction], variables: dict[int, int]
) -> Iterator[tuple[int, int]]:
    """Yield each use of a variable with the id of the slice's length, or with 0 if that is unknown."""
    bounds_checks = {operands[1]: operands[0] for opcode, *operands in body if opcode == Op.BranchConditional}
    label = 0
    for position, instruction in enumerate(body):
        match instruction:
            case (Op.Label, label):
                pass
            case (Op.FunctionCall, _, _, _, *arguments):
                yield from (pair for pair in zip(arguments, [*arguments[1:], 0], strict=False) if pair[0] in variables)
            case (Op.CompositeInsert | Op.Store as opcode, *_) if _get_written_value(instruction) in variables:
                # A pair is written in two consecutive instructions of the same kind.
                following = next((item for item in body[position + 1 :] if item[0] in (opcode, Op.Label)), ())
                yield _get_written_value(instruction), _get_written_value(following)
            case (Op.AccessChain | Op.InBoundsAccessChain, _, _, base, element, *_) if base in variables:
                match index.definitions.get(bounds_checks.get(label, 0)), index.definitions[element]:
                    case (Op.ULessThan, _, _, checked, length), source if checked == get_result_id(source) or (
                        source[0] == Op.IAdd and source[-1] == checked and index.get_constant_bits(source[-2]) == 0
                    ):
                        yield base, length
                    case _:
                        yield base, 0
            case _:
                yield from (
                    (value, 0) for value in get_operand_ids(instruction, index.wide_selectors) if value in variables
                )


def _get_written_value(instruction: Instruction) -> int:
    match instruction:
        case (Op.Store, _, value, *_) | (Op.CompositeInsert, _, _, value, *_):
            return value
    return 0


def convert_slice_constants(index: ModuleIndex) -> Module:
    """Replace each variable that holds a slice constant with an array, and cast it in the functions that use it."""
    builder, layout = ModuleBuilder(index), TypeLayout(index)
    reasons = find_zombies(index)
    casts: dict[int, tuple[int, int]] = {}
    for variable, (_, pointer_type, _, _, *initializers) in index.variables.items():
        match [index.globals[initializer] for initializer in initializers]:
            case [(Op.ConstantComposite, type_id, constant, *elements)] if elements and variable not in reasons:
                sequence = layout.get_sequence(type_id)
                if sequence and reasons.get(constant) == _WHOLE_SLICE_ERROR:
                    length = builder.declare_uint_constant(len(elements))
                    array_type = builder.add_global(Op.TypeArray, sequence.element_type, length)
                    builder.add_decoration(array_type, Decoration.ArrayStride, sequence.stride)
                    array = builder.add_global(Op.ConstantComposite, array_type, *elements)
                    array_pointer = builder.declare_global(Op.TypePointer, StorageClass.Generic, array_type)
                    casts[variable] = (
                        pointer_type,
                        builder.add_global(Op.Variable, array_pointer, StorageClass.Private, array),
                    )
    for function, body in zip(index.functions, builder.sections.functions, strict=True):
        if new_ids := {variable: builder.allocate_id() for variable in casts.keys() & index.get_used_ids(function)}:
            body[:] = [replace_ids(instruction, new_ids, index.wide_selectors) for instruction in body]
            opcodes = [opcode for opcode, *_ in body]
            start = 1 + max(
                opcodes.index(Op.Label),
                *(position for position, opcode in enumerate(opcodes) if opcode in (Op.Variable, Op.Function)),
            )
            body[start:start] = [(Op.Bitcast, casts[old][0], new, casts[old][1]) for old, new in new_ids.items()]
    return builder.build_module()
