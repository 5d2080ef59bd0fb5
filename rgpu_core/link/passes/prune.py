"""Removes everything that is not reachable from the selected entry points."""

from collections.abc import Iterator, Sequence, Set
from itertools import batched, chain

from rgpu_core.link.analysis.instructions import TARGET_POSITION, filter_by_opcode, get_declared_id, get_storage_class
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.spirv.builder import encode_entry_point
from rgpu_core.spirv.grammar import EXT_INST_OPCODES, Decoration, Op, StorageClass
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.lines import pair_with_lines
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.sections import LINE_OPCODES, ModuleSections

_IO_STORAGE_CLASSES = (StorageClass.Input, StorageClass.Output)


def prune_module(
    reachability: Reachability, entry_points: Sequence[EntryPoint], *, keep_interface: bool, keep_bindings: bool = False
) -> Module:
    """The interface of every entry point is rebuilt by the rules of the module's SPIR-V version.

    `keep_interface` keeps unused interface variables, and `keep_bindings` keeps unused descriptors.
    """
    index, sections = reachability.index, reachability.index.sections
    roots = list(map(get_declared_id, filter_by_opcode(index.globals.values(), *EXT_INST_OPCODES)))
    if keep_bindings:
        roots += [variable for variable in index.variables if Decoration.Binding in index.get_decorations(variable)]
    live_ids = reachability.find_reachable_ids(roots)

    headers = []
    for entry_point in entry_points:
        reachable = reachability.find_entry_point_ids(entry_point, include_interface=False)
        if keep_interface:
            reachable |= reachability.find_reachable_ids(_list_interface(index, entry_point, {*entry_point.interface}))
        live_ids |= reachable
        interface = _list_interface(index, entry_point, reachable)
        headers.append(encode_entry_point(entry_point.model, entry_point.function, entry_point.name, interface))

    live_globals = list(_filter_globals(sections.globals, live_ids))
    live_ids.update(file_id for _, file_id, *_ in filter_by_opcode(live_globals, Op.Line))
    annotations = _filter_live_annotations(sections.annotations, live_ids)
    pruned_sections = ModuleSections(
        capabilities=sections.capabilities,
        extensions=sections.extensions,
        imports=_filter_live_annotations(sections.imports, live_ids),
        memory_model=sections.memory_model,
        entry_points=headers,
        execution_modes=_filter_live_annotations(sections.execution_modes, {entry.function for entry in entry_points}),
        sources=list(_filter_sources(sections.sources, live_ids)),
        names=_filter_live_annotations(sections.names, live_ids),
        processes=sections.processes,
        annotations=[_filter_group_targets(annotation, live_ids) for annotation in annotations],
        globals=live_globals,
        functions=[function.instructions for function in index.functions.values() if function.id in live_ids],
    )
    return index.module.replace_instructions(pruned_sections.flatten_instructions())


def _list_interface(index: ModuleIndex, entry_point: EntryPoint, reachable: Set[int]) -> list[int]:
    variables = index.variables.keys() & reachable
    if index.module.version < (1, 4):
        variables = {variable for variable in variables if get_storage_class(index, variable) in _IO_STORAGE_CLASSES}
    return list(filter(variables.__contains__, dict.fromkeys((*entry_point.interface, *sorted(variables)))))


def _filter_live_annotations(instructions: list[Instruction], live_ids: Set[int]) -> list[Instruction]:
    return [instruction for instruction in instructions if instruction[TARGET_POSITION] in live_ids]


def _filter_globals(instructions: list[Instruction], live_ids: Set[int]) -> Iterator[Instruction]:
    current_line = None
    for instruction, line in pair_with_lines(instructions):
        if instruction[0] not in LINE_OPCODES and get_declared_id(instruction) in live_ids:
            if line != current_line:
                yield line or (Op.NoLine,)
                current_line = line
            yield instruction


def _filter_sources(instructions: list[Instruction], live_ids: Set[int]) -> Iterator[Instruction]:
    """A file's source text is removed together with the last OpLine that references the file."""
    is_live = True
    for instruction in instructions:
        match instruction:
            case (Op.String, string_id, *_) | (Op.Source, _, _, string_id, *_):
                is_live = string_id in live_ids
            case (opcode, *_) if opcode != Op.SourceContinued:
                is_live = True
        if is_live:
            yield instruction


def _filter_group_targets(annotation: Instruction, live_ids: Set[int]) -> Instruction:
    if annotation[0] not in (Op.GroupDecorate, Op.GroupMemberDecorate):
        return annotation
    opcode, group, *operands = annotation
    targets = batched(operands, 1 if opcode == Op.GroupDecorate else 2, strict=False)
    return (opcode, group, *chain(*((target, *member) for target, *member in targets if target in live_ids)))
