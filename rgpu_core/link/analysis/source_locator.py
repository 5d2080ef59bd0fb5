"""Maps an instruction to its source location and to the call chain from an entry point."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic, Location, render_error
from rgpu_core.compile.model import BaseModule
from rgpu_core.link.analysis.call_chains import CallChainBuilder, CallPath
from rgpu_core.link.analysis.instructions import get_declared_id
from rgpu_core.link.model import CallFrame
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Op
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.lines import pair_with_lines
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_operand_ids, get_result_id, get_result_type

# These only forward a value or mark structure. An operation on the value is a more useful location.
_VALUE_OPCODES = (Op.Function, Op.FunctionParameter, Op.FunctionCall, Op.Variable, Op.Phi, Op.Undef)
_STRUCTURAL_OPCODES = {*_VALUE_OPCODES, *ACCESS_CHAIN_OPCODES, Op.CompositeConstruct, Op.CompositeExtract}
_MAX_CALL_DEPTH = 256


class SourceSite(Struct, frozen=True, kw_only=True):
    target: Instruction
    # The instruction in a function body that is `target`, or that uses what `target` declares.
    instruction: Instruction
    # The innermost location in user code or, if there is none, the innermost location.
    location: Location | None
    source_text: str
    chain: tuple[CallFrame, ...]
    external_crate: str | None


class SourceLocator:
    def __init__(self, index: ModuleIndex, base_module: BaseModule | None) -> None:
        self.index, self.base_module = index, base_module
        self._chains = CallChainBuilder(index, base_module)
        self._dependent_ids: dict[Instruction, set[int]] = {}

    def find_site(self, entry_point: EntryPoint, targets: Collection[Instruction]) -> SourceSite | None:
        """Find the first operation in `entry_point` that is one of `targets` or uses what one of them declares.

        For a type, that is the first operation that produces a value of it, which shows what code introduced the type.
        """
        best_match = None
        best_penalty: tuple[bool, ...] = ()
        has_debug_info = self.index.strings or self.index.names
        for penalty, path, target in self._find_matches(entry_point, targets) if has_debug_info else ():
            if best_match is None or penalty < best_penalty:
                best_match, best_penalty = (path, target), penalty
                if not any(penalty):
                    break
        return self._create_site(entry_point, *best_match) if best_match else None

    def _find_matches(
        self, entry_point: EntryPoint, targets: Collection[Instruction]
    ) -> Iterator[tuple[tuple[bool, ...], CallPath, Instruction]]:
        """Yield (penalty, path, target) for every match. A lower penalty is a more useful location."""
        declarations = (target for target in targets if target in self._declarations)
        by_id = {dependent: target for target in declarations for dependent in self._find_dependent_ids(target)}
        # An execution model or mode applies to every instruction of the entry point.
        headers = (entry_point.instruction, *entry_point.modes)
        header_target = next((target for target in targets if target in headers), None)
        wide_selectors = self.index.wide_selectors
        for calls, function_id, position, instruction, line in self._walk_instructions(entry_point):
            target, is_operand_only = instruction if instruction in targets else header_target, False
            if by_id and not target:
                ids = (get_result_id(instruction), *get_operand_ids(instruction, wide_selectors))
                if target := next((by_id[used_id] for used_id in ids if used_id in by_id), None):
                    is_scalar_type = target[0] in (Op.TypeInt, Op.TypeFloat)
                    is_operand_only = is_scalar_type and get_result_type(instruction) not in by_id
            if target:
                penalty = line is None, instruction[0] in _STRUCTURAL_OPCODES, is_operand_only
                yield penalty, (*calls, (function_id, position)), target

    def _walk_instructions(
        self, entry_point: EntryPoint
    ) -> Iterator[tuple[CallPath, int, int, Instruction, Instruction | None]]:
        """Yield the instructions and their OpLines depth first, entering every function at its first call."""
        functions, root = self.index.functions, entry_point.function
        unvisited_ids = self.index.build_call_tree(root).keys() - {root}
        calls: CallPath = ()
        stack = [(calls, root, enumerate(pair_with_lines(functions[root].instructions)))]
        while stack:
            calls, function_id, body_iterator = stack[-1]
            for position, (instruction, line) in body_iterator:
                if instruction[0] != Op.Line:
                    yield calls, function_id, position, instruction, line
                if instruction[0] == Op.FunctionCall and len(calls) < _MAX_CALL_DEPTH:
                    _, _, _, callee, *_ = instruction
                    if callee in unvisited_ids:
                        unvisited_ids.remove(callee)
                        body = enumerate(pair_with_lines(functions[callee].instructions))
                        stack.append(((*calls, (function_id, position)), callee, body))
                        break
            else:
                stack.pop()

    @cached_property
    def _declarations(self) -> set[Instruction]:
        sections = self.index.sections
        return {*sections.imports, *sections.annotations, *sections.globals}

    def _find_dependent_ids(self, declaration: Instruction) -> set[int]:
        """Return the id that `declaration` defines or decorates, and the globals that depend on that id."""
        if declaration not in self._dependent_ids:
            dependent_ids = self._dependent_ids[declaration] = {get_declared_id(declaration)}
            is_local = dependent_ids.isdisjoint(self.index.globals)
            for global_id, instruction in () if is_local else self.index.globals.items():
                if not dependent_ids.isdisjoint(get_operand_ids(instruction, ())):
                    dependent_ids.add(global_id)
        return self._dependent_ids[declaration]

    def _create_site(self, entry_point: EntryPoint, path: CallPath, target: Instruction) -> SourceSite:
        chains = self._chains
        frames = chains.build_chain(entry_point, path)
        lines = [frame.line for frame in reversed(frames) if frame.line]
        line = next(filter(chains.is_user_line, lines), next(iter(lines), None))
        function_id, position = path[-1]
        return SourceSite(
            target=target,
            instruction=self.index.functions[function_id].instructions[position],
            location=chains.get_location(line),
            source_text=chains.get_source_text(line),
            chain=tuple(CallFrame(frame.function, chains.get_location(frame.line)) for frame in frames),
            external_crate=chains.get_external_crate(frames[-1].line),
        )


def create_site_diagnostic(site: SourceSite | None, message: str, notes: Iterable[str]) -> Diagnostic:
    """Create an error at `site`, with an extra note if the instruction is in an external crate."""
    if site and site.external_crate:
        notes = (*notes, f"note: the instruction is in `{site.external_crate}`, at {site.chain[-1].location}")
    return create_diagnostic(message, site.location if site else None, site.source_text if site else "", notes)


def create_diagnostic(message: str, location: Location | None, source_text: str, notes: Iterable[str]) -> Diagnostic:
    """Create an error that is rendered in rustc's layout."""
    rendered = render_error(message, location, source_text, notes)
    return Diagnostic(level="error", message=message, location=location, rendered=rendered)
