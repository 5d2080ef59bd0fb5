"""Attributes every byte of a module. In each view, the rows sum to the file size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.inspect.origins import SourceOrigin
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.grammar import EXT_INST_OPCODES, OPCODES_WITH_RESULT_TYPE, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import HEADER_WORDS, Instruction, compute_byte_size
from rgpu_core.spirv.sections import LINE_OPCODES

# A name in parentheses is not user code.
DECLARATIONS_ROW = "(declarations)"
DEBUG_ROW = "(debug information)"
SHARED_ROW = "(shared by entry points)"
UNREACHABLE_ROW = "(reached by no entry point)"
# Blocks that the compiler adds for structured control flow.
CONTROL_FLOW_ROW = "(control flow with no line)"
UNKNOWN_ROW = "(unknown)"
WGSL_NOTE = "The rows are estimates: the size of the WGSL is divided in the proportions of its SPIR-V module."

SIZE_VIEWS = ("sections", "entry_points", "crates", "functions", "lines")

_SECTION_ROWS = {
    **dict.fromkeys(("capabilities", "extensions", "imports", "memory_model"), "capabilities and extensions"),
    **dict.fromkeys(("entry_points", "execution_modes"), "entry points"),
    **dict.fromkeys(("sources", "names", "processes"), "debug information"),
    "annotations": "decorations",
}


class SizeRow(Struct, frozen=True, omit_defaults=True):
    name: str
    bytes: int
    # The location of a line, or of a function's largest line.
    location: Location | None = None
    source: str = ""
    # For a line, the name of its function's row. For a function, the name of its crate's row.
    parent: str = ""


class SizeReport(Struct, frozen=True, kw_only=True):
    """Each view is sorted by descending size."""

    total: int
    sections: tuple[SizeRow, ...]
    entry_points: tuple[SizeRow, ...]
    crates: tuple[SizeRow, ...]
    # Inlined functions have separate rows.
    functions: tuple[SizeRow, ...]
    lines: tuple[SizeRow, ...]
    # A sentence for each cause of approximate attribution.
    notes: tuple[str, ...] = ()


class _CodeSizes(Struct):
    by_function: Counter[int]
    by_origin: Counter[SourceOrigin]
    debug_bytes: int = 0
    inferred_bytes: int = 0
    inexact_bytes: int = 0


def measure_sizes(source_map: SourceMap) -> SizeReport:
    code = _measure_code(source_map)
    code_bytes, origins = code.by_function.total(), code.by_origin.most_common()
    sections = _measure_global_sections(source_map.index)
    sections.update({"code": code_bytes, "debug information": code.debug_bytes})
    total, debug_bytes = sections.total(), sections["debug information"]
    non_code_rows = (SizeRow(DECLARATIONS_ROW, total - debug_bytes - code_bytes), SizeRow(DEBUG_ROW, debug_bytes))
    crates, functions, lines = list(non_code_rows), list(non_code_rows), list(non_code_rows)
    for origin, size in origins:
        crate, function = origin.crate or UNKNOWN_ROW, origin.function or UNKNOWN_ROW
        crates.append(SizeRow(crate, size))
        functions.append(SizeRow(function, size, origin.location, parent=crate))
        lines.append(SizeRow(origin.label, size, origin.location, origin.source, parent=function))
    report = SizeReport(
        total=total,
        sections=_merge_rows(SizeRow(name, size) for name, size in sections.items()),
        entry_points=_merge_rows((*non_code_rows, *_attribute_to_entry_points(source_map.index, code.by_function))),
        crates=_merge_rows(crates),
        functions=_merge_rows(functions),
        lines=_merge_rows(lines),
        notes=tuple(_describe_approximations(code)),
    )
    return report if source_map.wgsl_bytes is None else _scale_to_wgsl(report, source_map.wgsl_bytes)


def measure_non_code_rows(index: ModuleIndex) -> tuple[SizeRow, SizeRow]:
    sections = _measure_global_sections(index)
    instructions = (instruction for function in index.functions.values() for instruction in function.instructions)
    has_lines = not LINE_OPCODES.isdisjoint(index.opcodes)
    line_bytes = compute_byte_size(item for item in instructions if item[0] in LINE_OPCODES) if has_lines else 0
    debug_bytes = sections.pop("debug information", 0)
    return SizeRow(DECLARATIONS_ROW, sections.total()), SizeRow(DEBUG_ROW, debug_bytes + line_bytes)


def distribute_bytes(weights: Sequence[int], total: int) -> list[int]:
    """Return sizes that are proportional to `weights` and sum to `total`."""
    weight_sum = sum(weights)
    offsets = [offset * total // weight_sum for offset in accumulate(weights, initial=0)]
    return [end - start for start, end in pairwise(offsets)]


def _scale_to_wgsl(report: SizeReport, wgsl_bytes: int) -> SizeReport:
    """naga keeps no source lines, so the rows of the SPIR-V module are scaled to the size of the text."""
    views: dict[str, tuple[SizeRow, ...]] = {"sections": (SizeRow("WGSL text", wgsl_bytes),)}
    for view in ("entry_points", "crates", "functions", "lines"):
        rows = getattr(report, view)
        sizes = distribute_bytes([row.bytes for row in rows], wgsl_bytes)
        views[view] = _merge_rows(replace(row, bytes=size) for row, size in zip(rows, sizes, strict=True))
    return SizeReport(total=wgsl_bytes, notes=(WGSL_NOTE,), **views)


def _measure_code(source_map: SourceMap) -> _CodeSizes:
    code = _CodeSizes(Counter(), Counter())
    has_lines = not LINE_OPCODES.isdisjoint(source_map.index.opcodes)
    control_flow_origin = SourceOrigin(CONTROL_FLOW_ROW, CONTROL_FLOW_ROW, CONTROL_FLOW_ROW)
    for function in source_map.index.functions.values():
        body, function_lines = function.instructions, source_map.get_function_lines(function)
        line_instructions = (instruction for instruction in body if instruction[0] in LINE_OPCODES)
        debug_bytes = compute_byte_size(line_instructions) if has_lines else 0
        size = code.by_function[function.id] = compute_byte_size(body) - debug_bytes
        code.debug_bytes += debug_bytes
        code.inferred_bytes += 4 * function_lines.inferred_word_count
        code.inexact_bytes += 0 if function_lines.is_exact else size
        name = source_map.get_function_name(function.id)
        if not function_lines.lines:
            code.by_origin[SourceOrigin(None, name, UNKNOWN_ROW)] += size
        sizes_by_line: Counter[Instruction | None] = Counter()
        for instruction, line in zip(body, function_lines.lines, strict=False):
            if instruction[0] not in LINE_OPCODES:
                sizes_by_line[line] += 4 * len(instruction)
        for line, size in sizes_by_line.items():
            origin = source_map.origins.resolve_origin(line) if line else control_flow_origin
            code.by_origin[origin if origin.function else replace(origin, function=name)] += size
    return code


def _measure_global_sections(index: ModuleIndex) -> Counter[str]:
    sizes = Counter({"header": 4 * HEADER_WORDS})
    for name, instructions in index.sections.iterate_global_sections():
        if name in _SECTION_ROWS:
            sizes[_SECTION_ROWS[name]] += compute_byte_size(instructions)
    for instruction in index.sections.globals:
        if (opcode := instruction[0]) in LINE_OPCODES or opcode in EXT_INST_OPCODES:
            name = "debug information"
        elif opcode in (Op.Variable, Op.UntypedVariableKHR):
            name = "global variables"
        else:
            name = "constants" if opcode in OPCODES_WITH_RESULT_TYPE else "types"
        sizes[name] += 4 * len(instruction)
    return sizes


def _attribute_to_entry_points(index: ModuleIndex, function_sizes: Counter[int]) -> Iterable[SizeRow]:
    name_counts = Counter(entry_point.name for entry_point in index.entry_points)
    row_names: dict[int, str] = {}
    for position, entry_point in enumerate(index.entry_points):
        name = entry_point.name if name_counts[entry_point.name] == 1 else f"{entry_point.name} #{position}"
        for function_id in index.build_call_tree(entry_point.function):
            row_names[function_id] = SHARED_ROW if function_id in row_names else name
    return (SizeRow(row_names.get(function_id, UNREACHABLE_ROW), size) for function_id, size in function_sizes.items())


def _describe_approximations(code: _CodeSizes) -> Iterable[str]:
    if size := sum(size for origin, size in code.by_origin.items() if origin.label == UNKNOWN_ROW):
        yield f"{size} bytes of code have no source lines, so inlined functions are attributed to their callers."
    if size := code.inferred_bytes:
        yield f"{size} bytes of code, such as labels, have no line and are attributed to the nearest in their block."
    if size := code.inexact_bytes:
        yield f"{size} bytes of code are optimized differently with line information, so their rows are estimates."


def _merge_rows(rows: Iterable[SizeRow]) -> tuple[SizeRow, ...]:
    """Sum the rows that have the same name, keeping the location of the first."""
    rows_by_name: dict[str, SizeRow] = {}
    for row in rows:
        previous_row = rows_by_name.get(row.name)
        rows_by_name[row.name] = replace(previous_row, bytes=previous_row.bytes + row.bytes) if previous_row else row
    return tuple(sorted((row for row in rows_by_name.values() if row.bytes), key=lambda row: (-row.bytes, row.name)))


def sum_size_reports(reports: Sequence[SizeReport]) -> SizeReport:
    """Combine the reports of a variant that is split into several modules."""
    if len(reports) == 1:
        return reports[0]
    views = {view: _merge_rows(row for report in reports for row in getattr(report, view)) for view in SIZE_VIEWS}
    inexact_count = sum(bool(report.notes) for report in reports)
    note = f"In {inexact_count} of {len(reports)} modules, code without a line is attributed to the nearest line."
    notes = (WGSL_NOTE,) if any(WGSL_NOTE in report.notes for report in reports) else (note,) * bool(inexact_count)
    return SizeReport(total=sum(report.total for report in reports), notes=notes, **views)


def select_largest_rows(rows: Sequence[SizeRow], count: int) -> tuple[SizeRow, ...]:
    """Return at most `count` rows with the same total. The last row aggregates the remainder."""
    if len(rows) <= count:
        return tuple(rows)
    remainder = rows[count - 1 :]
    return (*rows[: count - 1], SizeRow(f"({len(remainder)} others)", sum(row.bytes for row in remainder)))
