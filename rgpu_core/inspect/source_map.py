"""Maps each instruction of a module to a source line, even if the module has no OpLines.

A stripped module is matched against its debug build: the same variant, linked with line information.
"""

from collections import Counter, defaultdict
from functools import cached_property

from msgspec import Struct

from rgpu_core.compile.model import BaseModule
from rgpu_core.inspect.origins import OriginResolver
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex, SpirvFunction
from rgpu_core.spirv.lines import TERMINATOR_OPCODES, pair_with_lines
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.sections import LINE_OPCODES


class FunctionLines(Struct, frozen=True):
    # The debug build's OpLine for each instruction, or None in a block without lines. Empty if no block has any.
    lines: list[Instruction | None] = []
    # The size of the instructions that have no line and were assigned that of a neighbor.
    inferred_word_count: int = 0
    # False if the debug build's code differs, in which case instructions were paired by opcode and order.
    is_exact: bool = True


class SourceMap:
    """Without `debug_index`, any lines in `index` are used. Both modules were linked from `base_module`."""

    def __init__(
        self,
        index: ModuleIndex,
        debug_index: ModuleIndex | None = None,
        base_module: BaseModule | None = None,
        wgsl_bytes: int | None = None,
    ) -> None:
        self.index = index
        # The size of the WGSL that the module is translated to, if any.
        self.wgsl_bytes = wgsl_bytes
        self._debug_index = debug_index or index
        self.origins = OriginResolver(self._debug_index, base_module)
        self._lines: dict[int, FunctionLines] = {}

    @cached_property
    def _debug_functions(self) -> dict[int, SpirvFunction]:
        """Maps a function id to its counterpart in the debug build."""
        functions, debug_functions = self.index.functions, self._debug_index.functions
        has_equal_count = len(functions) == len(debug_functions)
        counterparts = dict(zip(functions, debug_functions.values(), strict=True)) if has_equal_count else {}
        roots = {(entry.name, entry.model): entry.function for entry in self._debug_index.entry_points}
        for entry in self.index.entry_points if self._debug_index is not self.index else ():
            if counterpart := debug_functions.get(roots.get((entry.name, entry.model), -1)):
                counterparts[entry.function] = counterpart
        return counterparts

    @cached_property
    def names(self) -> dict[int, str]:
        """The module's debug names, plus the debug build's names for functions and global variables."""
        index, debug_index = self.index, self._debug_index
        id_pairs = [(function_id, counterpart.id) for function_id, counterpart in self._debug_functions.items()]
        if _list_storage_classes(index) == _list_storage_classes(debug_index):
            id_pairs += zip(index.variables, debug_index.variables, strict=True)
        debug_names = {result_id: name for result_id, debug_id in id_pairs if (name := debug_index.names.get(debug_id))}
        return debug_names | index.names | {entry.function: entry.name for entry in index.entry_points}

    def get_function_name(self, function_id: int) -> str:
        return self.names.get(function_id) or f"%{function_id}"

    def get_function_lines(self, function: SpirvFunction) -> FunctionLines:
        if function.id not in self._lines:
            counterpart = self._debug_functions.get(function.id) if Op.Line in self._debug_index.opcodes else None
            self._lines[function.id] = _match_lines(function, counterpart) if counterpart else FunctionLines()
        return self._lines[function.id]


def _list_storage_classes(index: ModuleIndex) -> list[int]:
    return [storage_class for _, _, _, storage_class, *_ in index.variables.values()]


def _match_lines(function: SpirvFunction, counterpart: SpirvFunction) -> FunctionLines:
    explicit_lines = [line for _, line in pair_with_lines(counterpart.instructions)]
    lines = _fill_missing_lines(counterpart.instructions, explicit_lines)
    if not any(lines):
        return FunctionLines()
    positions_by_opcode: dict[int, list[int]] = defaultdict(list)
    for position, instruction in enumerate(counterpart.instructions):
        positions_by_opcode[instruction[0]].append(position)

    # The nth instruction with an opcode is paired with the counterpart's nth, which is exact if the code is equal.
    total_counts = Counter(instruction[0] for instruction in function.instructions)
    visited_counts: Counter[int] = Counter()
    matched_lines, inferred_word_count, position = [], 0, 0
    for instruction in function.instructions:
        opcode = instruction[0]
        if candidates := positions_by_opcode.get(opcode):
            position = candidates[visited_counts[opcode] * len(candidates) // total_counts[opcode]]
            visited_counts[opcode] += 1
        matched_lines.append(lines[position])
        if explicit_lines[position] is None and lines[position] and opcode not in LINE_OPCODES:
            inferred_word_count += len(instruction)
    return FunctionLines(matched_lines, inferred_word_count, _list_opcodes(function) == _list_opcodes(counterpart))


def _list_opcodes(function: SpirvFunction) -> list[int]:
    return [instruction[0] for instruction in function.instructions if instruction[0] not in LINE_OPCODES]


def _fill_missing_lines(body: list[Instruction], explicit_lines: list[Instruction | None]) -> list[Instruction | None]:
    """Assign each instruction without a line the next line in its block, or else the block's last line."""
    lines: list[Instruction | None] = []
    last_line = None
    for position, (instruction, line) in enumerate(zip(body, explicit_lines, strict=True)):
        ends_block = instruction[0] in TERMINATOR_OPCODES or position == len(body) - 1
        last_line = line or last_line
        if line or ends_block:
            lines += [last_line] * (position + 1 - len(lines))
        if ends_block:
            last_line = None
    return lines
