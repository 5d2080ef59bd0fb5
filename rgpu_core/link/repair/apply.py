"""Finds and replaces the miscompiled patterns in a base module. The module must have its debug information."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import BuildError
from rgpu_core.link.repair.arithmetic import is_checked_operator_end, repair_overflow, repair_remainder
from rgpu_core.link.repair.bit_operations import (
    repair_narrow_byte_swap,
    repair_narrow_leading_zeros,
    repair_rotate,
    repair_wide_leading_zeros,
)
from rgpu_core.link.repair.casts import repair_array_cast, repair_bool_cast, repair_widening
from rgpu_core.link.repair.floats.patterns import FLOAT_OPCODES, repair_float_operation
from rgpu_core.link.repair.inline_assembly import AssemblyDetector
from rgpu_core.link.repair.patch import Patch, RepairContext
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.lines import pair_with_lines
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_result_id

type RepairTable = Mapping[int, tuple[Callable[[RepairContext, Instruction], Patch | None], ...]]

# Keyed by the last opcode of the pattern. These patterns come from intrinsics, which only `core` calls.
_CORE_REPAIRS: RepairTable = {
    Op.Select: (repair_rotate, repair_wide_leading_zeros),
    Op.ISub: (repair_narrow_leading_zeros,),
    Op.BitwiseOr: (repair_narrow_byte_swap,),
    Op.LogicalEqual: (repair_overflow,),
}
# These patterns come from operators and `transmute`, in any crate.
_OPERATOR_REPAIRS: RepairTable = {
    **dict.fromkeys((Op.SConvert, Op.UConvert), (repair_widening,)),
    Op.SRem: (repair_remainder,),
    Op.Bitcast: (repair_array_cast, repair_bool_cast),
}
# Includes `library`, because user crates can be in directories such as `core` and `shader-core`.
_CORE_PATH_PATTERN = re.compile(r"(?:^|[/\\])library[/\\]core[/\\]src[/\\]")


class RepairResult(Struct, frozen=True):
    """`index` keeps every id of the input. The mappings are keyed by function id."""

    index: ModuleIndex
    repaired_operations: dict[int, set[str]]
    # Conversions in a macro expansion, which are either miscompiled casts or intentional `asm!`.
    ambiguous_casts: dict[int, tuple[str, Location]]

    def get_notes(self, entry_points: Iterable[EntryPoint]) -> tuple[str, ...]:
        """Describe the repairs that `entry_points` reach. Raise BuildError if they reach an ambiguous cast."""
        if not (self.repaired_operations or self.ambiguous_casts):
            return ()
        reachable_ids = {callee for entry in entry_points for callee in self.index.build_call_tree(entry.function)}
        if function_ids := reachable_ids & self.ambiguous_casts.keys():
            cast, location = self.ambiguous_casts[min(function_ids)]
            raise BuildError(
                f"{location}: cannot determine whether the macro contains `asm!` or the miscompiled cast `{cast}`",
                hint="for a cast, move this file's `asm!` to another file; "
                "for `asm!`, add an OpBitcast to the opposite signedness before the conversion",
                location=location,
            )
        operations = sorted(
            {name for function in reachable_ids for name in self.repaired_operations.get(function, ())} - {""}
        )
        operation_list = ", ".join(f"`{operation}`" for operation in operations)
        return (f"repaired operations that rust-gpu miscompiles: {operation_list}",) if operations else ()


def repair_module(index: ModuleIndex, *, overflow_checks: bool) -> RepairResult:
    """Repair unoptimized rust-gpu output. In any other module, the same instructions may be intentional."""
    context, detector = RepairContext(index), AssemblyDetector(index)
    replacements: dict[int, Sequence[Instruction]] = {}
    repaired_operations: dict[int, set[str]] = {}
    ambiguous_casts: dict[int, tuple[str, Location]] = {}
    for function in index.functions.values():
        for patch, opcode, line in _find_patches(context, function.instructions, overflow_checks=overflow_checks):
            # All other repairs either preserve the instruction's SPIR-V semantics or apply only in `core`.
            is_conversion = opcode in (Op.SConvert, Op.UConvert)
            may_be_assembly = is_conversion or opcode in FLOAT_OPCODES
            origin = detector.classify_instruction(opcode, line) if may_be_assembly and line else "compiler"
            if origin == "compiler" or (origin == "ambiguous" and not is_conversion):
                replacements |= patch.replacements
                repaired_operations.setdefault(function.id, set()).add(patch.operation)
            elif origin == "ambiguous" and line:
                ambiguous_casts.setdefault(function.id, (patch.operation, detector.sources.get_location(line)))
    if replacements:
        for function_id, body in zip(index.functions, context.builder.sections.functions, strict=False):
            if function_id in repaired_operations:
                body[:] = [new for old in body for new in replacements.get(get_result_id(old), (old,))]
        index = ModuleIndex(context.builder.build_module())
    return RepairResult(index, repaired_operations, ambiguous_casts)


def _find_patches(
    context: RepairContext, body: list[Instruction], *, overflow_checks: bool
) -> Iterator[tuple[Patch, int, Instruction | None]]:
    for position, (instruction, line) in enumerate(pair_with_lines(body)):
        opcode = instruction[0]
        if opcode in FLOAT_OPCODES:
            if patch := repair_float_operation(context, body, position):
                yield patch, opcode, line
            continue
        if opcode in _OPERATOR_REPAIRS:
            repairs = _OPERATOR_REPAIRS[opcode]
        elif opcode in _CORE_REPAIRS and line and _is_core_line(context.index, line):
            repairs = _CORE_REPAIRS[opcode]
        elif overflow_checks and is_checked_operator_end(body, position):
            repairs = (repair_overflow,)
        else:
            continue
        for create_patch in repairs:
            if patch := create_patch(context, instruction):
                yield patch, opcode, line


def _is_core_line(index: ModuleIndex, line: Instruction) -> bool:
    _, file_id, _, _ = line
    return bool(_CORE_PATH_PATTERN.search(index.strings.get(file_id, "")))
