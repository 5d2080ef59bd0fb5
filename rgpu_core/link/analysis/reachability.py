"""Finds the functions, globals, strings and imports that are reachable from an entry point."""

from collections import defaultdict
from collections.abc import Iterable, Set
from functools import cached_property

from rgpu_core.link.analysis.instructions import TARGET_POSITION
from rgpu_core.spirv.grammar import RESULT_POSITION, BuiltIn, Decoration, Op
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.operands import collect_operand_ids, get_operand_ids

# Summed over all entry points: in a small module they can share so much code that a link would take unbounded time.
MAX_REACHABLE_IDS = 5_000_000
_INSTRUCTIONS_PER_ID = 20


class Reachability:
    """Caches the references of every function, so queries for several entry points share the work."""

    def __init__(self, index: ModuleIndex) -> None:
        self.index = index
        self._references_by_function: dict[int, tuple[Set[int], Set[int]]] = {}
        self._counted_entry_points: set[int] = set()
        self._total_id_count = 0

    def find_entry_point_ids(self, entry_point: EntryPoint, *, include_interface: bool = True) -> set[int]:
        """With `include_interface`, interface variables count as reachable even if no instruction uses them."""
        roots = collect_operand_ids(entry_point.modes, ()) | {entry_point.function, *self._workgroup_size_ids}
        reachable_ids = self.find_reachable_ids(roots.union(entry_point.interface) if include_interface else roots)
        # Keyed by identity: two entry points may be equal, and every variant queries the same objects again.
        if id(entry_point) not in self._counted_entry_points:
            self._counted_entry_points.add(id(entry_point))
            functions = self.index.functions
            instruction_count = sum(len(functions[key].instructions) for key in reachable_ids if key in functions)
            self._total_id_count += len(reachable_ids) + instruction_count // _INSTRUCTIONS_PER_ID
            if self._total_id_count > MAX_REACHABLE_IDS:
                raise self.index.create_error(f"the entry points reach more than {MAX_REACHABLE_IDS} declarations")
        return reachable_ids

    def find_reachable_ids(self, roots: Iterable[int]) -> set[int]:
        """Return the transitive closure of `roots`. Local ids are included only if they have a name or decoration."""
        index = self.index
        reachable_ids: set[int] = set()
        pending_ids = list(roots)
        while pending_ids:
            current_id = pending_ids.pop()
            if current_id in reachable_ids:
                continue
            reachable_ids.add(current_id)
            pending_ids += self._annotation_references.get(current_id, ())
            if current_id in index.globals:
                pending_ids += get_operand_ids(index.globals[current_id], ())
            elif current_id in index.functions:
                external_ids, annotated_local_ids = self._get_function_references(current_id)
                pending_ids += external_ids - reachable_ids
                pending_ids += annotated_local_ids
        return reachable_ids

    def _get_function_references(self, function_id: int) -> tuple[Set[int], Set[int]]:
        if function_id not in self._references_by_function:
            body, positions = self.index.functions[function_id].instructions, RESULT_POSITION
            local_ids = {instruction[positions[instruction[0]]] for instruction in body if instruction[0] in positions}
            external_ids = self.index.get_used_ids(function_id) - local_ids
            self._references_by_function[function_id] = external_ids, local_ids & self._annotated_ids
        return self._references_by_function[function_id]

    @cached_property
    def _annotated_ids(self) -> set[int]:
        annotations = (*self.index.sections.names, *self.index.sections.annotations)
        return {annotation[TARGET_POSITION] for annotation in annotations} | self._annotation_references.keys()

    @cached_property
    def _annotation_references(self) -> dict[int, list[int]]:
        """Maps an id to its decoration groups and to the id operands of its decorations."""
        references = defaultdict(list)
        for annotation in self.index.sections.annotations:
            if annotation[0] in (Op.GroupDecorate, Op.GroupMemberDecorate):
                group, *targets = get_operand_ids(annotation, ())
                for target in targets:
                    references[target].append(group)
            elif annotation[0] in (Op.DecorateId, Op.MemberDecorateIdEXT):
                target, *operand_ids = get_operand_ids(annotation, ())
                references[target] += operand_ids
        return references

    @cached_property
    def _workgroup_size_ids(self) -> list[int]:
        """Constants decorated with WorkgroupSize. They override LocalSize even if nothing references them."""
        annotations, built_in = self.index.sections.annotations, [Decoration.BuiltIn, BuiltIn.WorkgroupSize]
        targets = (target for _, target, *decoration in annotations if decoration == built_in)
        return [target for target in targets if target not in self.index.variables]
