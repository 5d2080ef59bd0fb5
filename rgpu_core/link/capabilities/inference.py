"""Collects the requirements of a module or of the code that an entry point reaches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from rgpu_core.link.analysis.instructions import get_declared_id
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.capabilities import grammar_rules
from rgpu_core.link.capabilities.code_rules import CodeRules
from rgpu_core.link.capabilities.declaration_rules import DeclarationRules
from rgpu_core.link.capabilities.requirement import Requirement
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.sections import LINE_OPCODES


class RequirementInference:
    """Caches the result for every declaration and function, so queries for several entry points share the work."""

    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._reachability = Reachability(index)
        self._code_rules = CodeRules(index)
        self._declaration_rules = DeclarationRules(index)
        self._by_function: dict[int, list[Requirement]] = {}

    def infer_module(self) -> list[Requirement]:
        """Unreachable code is included."""
        ids = (*self._requirements_by_id, *self._index.functions)
        return self._collect_requirements(self._index.entry_points, ids)

    def infer_entry_point(self, entry_point: EntryPoint) -> list[Requirement]:
        return self._collect_requirements((entry_point,), sorted(self._reachability.find_entry_point_ids(entry_point)))

    def _collect_requirements(self, entry_points: Iterable[EntryPoint], ids: Iterable[int]) -> list[Requirement]:
        index = self._index
        requirements: list[Requirement] = []
        for instruction in index.sections.memory_model:
            requirements += grammar_rules.infer_global(index, instruction)
        for entry_point in entry_points:
            for instruction in (entry_point.instruction, *entry_point.modes):
                requirements += grammar_rules.infer_global(index, instruction)
            requirements += self._declaration_rules.infer_built_ins(entry_point)
        for declared_id in dict.fromkeys(ids):
            requirements += self._requirements_by_id.get(declared_id, ())
            if declared_id in index.functions:
                requirements += self._infer_function(declared_id)
        return requirements

    @cached_property
    def _requirements_by_id(self) -> dict[int, list[Requirement]]:
        """Keyed by the id that the instruction defines or decorates."""
        requirements = defaultdict(list)
        for requirement in self._infer_declarations():
            requirements[get_declared_id(requirement.instruction)].append(requirement)
        return requirements

    def _infer_declarations(self) -> Iterator[Requirement]:
        index, sections = self._index, self._index.sections
        for instruction in sections.imports:
            yield from grammar_rules.infer_import(instruction, index.imports[get_declared_id(instruction)])
        for instruction in (*sections.annotations, *sections.globals):
            if instruction[0] not in LINE_OPCODES:
                yield from grammar_rules.infer_global(index, instruction)
                yield from self._declaration_rules.infer_declaration(instruction)

    def _infer_function(self, function_id: int) -> list[Requirement]:
        if function_id not in self._by_function:
            by_opcode = defaultdict(list)
            for instruction in self._index.functions[function_id].instructions:
                by_opcode[instruction[0]].append(instruction)
            requirements = list(grammar_rules.infer_function(self._index, by_opcode))
            self._by_function[function_id] = [*requirements, *self._code_rules.infer_function(function_id, by_opcode)]
        return self._by_function[function_id]
