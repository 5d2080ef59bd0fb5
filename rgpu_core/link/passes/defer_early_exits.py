"""Makes the control flow at barriers and derivatives uniform, as WGSL requires, where an early exit precedes them.

A failed bounds check returns from the entry point. This pass sets a flag instead. The invocation then continues to the
barriers, but skips every store, atomic and indexed load, and leaves every loop that need not stay uniform.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from functools import cache, cached_property
from itertools import batched

from rgpu_core.devices.wgsl_uniformity import COLLECTIVE_OPCODES, UniformityGraph, build_uniformity_graphs
from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.blocks import BasicBlock, find_reachable_nodes, split_blocks
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import ATOMIC_OPCODES, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import pair_with_lines
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_operand_ids, get_result_id, get_result_type
from rgpu_core.spirv.pointers import trace_pointer

_WRITE_OPCODES = ATOMIC_OPCODES | {Op.ImageWrite, Op.DemoteToHelperInvocation}
_KILL_OPCODES = (Op.Kill, Op.TerminateInvocation)
_INVOCATION_CLASSES = (StorageClass.Function, StorageClass.Private)


class _UnsupportedControlFlowError(Exception):
    """The exits cannot be deferred exactly. The module stays unchanged, and the device check reports the cause."""


def defer_early_exits(index: ModuleIndex, config: LinkConfig) -> Module:
    if index.opcodes.isdisjoint(COLLECTIVE_OPCODES):
        return index.module
    has_uniform_built_ins, effects = config.target.family == "naga", _EffectAnalysis(index)
    graphs = build_uniformity_graphs(index, has_uniform_built_ins=has_uniform_built_ins)
    exits_by_function = {
        graph.function_id: _find_early_exits(graph, effects, in_loops=config.rust_module is not None)
        for entry_point in index.entry_points
        if (graph := graphs.get(entry_point.function)) and any(graph.find_violations())
    }
    if not (targets := {**exits for exits in exits_by_function.values()}):
        return index.module
    graphs = build_uniformity_graphs(index, has_uniform_built_ins=has_uniform_built_ins, forced_targets=targets)
    rewriter = _ExitRewriter(index, graphs, effects)
    try:
        # Callers are rewritten first, because they determine which results of a callee must stay uniform.
        for graph in reversed(graphs.values()):
            rewriter.rewrite_function(graph, exits_by_function.get(graph.function_id, {}))
    except _UnsupportedControlFlowError:
        return index.module
    return rewriter.builder.build_module()


class _EffectAnalysis:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self.has_function_effect = cache(self._has_function_effect)

    def _has_function_effect(self, function_id: int, *, writes_only: bool) -> bool:
        opcodes = (*_KILL_OPCODES, *(COLLECTIVE_OPCODES if writes_only else [Op.LoopMerge]))
        instructions = self._index.functions[function_id].instructions
        return any(item[0] in opcodes or self.has_effect(item, writes_only=writes_only) for item in instructions)

    def has_effect(self, instruction: Instruction, *, writes_only: bool = False) -> bool:
        """Return whether `instruction` is observable or, unless `writes_only`, unsafe after a failed check."""
        match instruction:
            case (Op.FunctionCall, _, _, callee, *_):
                return self.has_function_effect(callee, writes_only=writes_only)
            case (Op.Store | Op.CopyMemory, pointer, *_) if self._get_storage_class(pointer) not in _INVOCATION_CLASSES:
                return True
            case (Op.CopyMemory, target, source, *_):
                return not writes_only and (self._is_indexed(target) or self._is_indexed(source))
            case (Op.Store, pointer, *_) | (Op.Load, _, _, pointer, *_):
                return not writes_only and self._is_indexed(pointer)
        return instruction[0] in _WRITE_OPCODES

    def _get_storage_class(self, pointer: int) -> int:
        _, _, storage_class, *_ = self._index.get_value_type(pointer)
        return storage_class

    def _is_indexed(self, pointer: int) -> bool:
        """Return whether `pointer` may be out of bounds. In a storage buffer, even a constant index may be."""
        if (storage_class := self._get_storage_class(pointer)) == StorageClass.UniformConstant:
            return False
        _, index_ids = trace_pointer(self._index, pointer)
        return storage_class == StorageClass.StorageBuffer or None in map(self._index.get_constant_bits, index_ids)


def _find_early_exits(
    graph: UniformityGraph, effects: _EffectAnalysis, *, in_loops: bool
) -> dict[int, tuple[int, ...]]:
    """Map each selection with an arm that only returns to its other arms, if they reach a barrier or a derivative.

    In rust-gpu's output, a return in a loop is a panic. In other modules, the loop may depend on it to terminate.
    """
    blocks, collective_labels = graph.blocks, {requirement.block for requirement in graph.requirements}
    loop_labels = {*(block.label, *block.merge_targets) for block in blocks.values() if block.is_loop_header}
    # The blocks from which nothing observable is reachable, and those among them that reach a return.
    inert_labels, returning_labels = set[int](), set[int]()
    predecessors = defaultdict(list)
    for label, block in reversed(blocks.items()):
        for successor in block.successors:
            predecessors[successor].append(label)
        is_observable = label in collective_labels or block.terminator[0] in _KILL_OPCODES
        is_observable = is_observable or any(effects.has_effect(item, writes_only=True) for item in block.body)
        if not is_observable and label not in loop_labels and inert_labels.issuperset(block.successors):
            inert_labels.add(label)
            if block.terminator[0] == Op.Return or not returning_labels.isdisjoint(block.successors):
                returning_labels.add(label)
    preceding_labels = find_reachable_nodes(collective_labels, predecessors.__getitem__)
    exits = {}
    for label in graph.live_blocks:
        block = blocks[label]
        targets = [target for target in block.successors if target not in inert_labels]
        if not block.merge or returning_labels.isdisjoint(block.successors):
            continue
        is_allowed = in_loops or not any(header.is_loop_header for header in graph.list_constructs(label))
        if is_allowed and not preceding_labels.keys().isdisjoint(targets):
            exits[label] = tuple(targets)
    return exits


class _ExitRewriter:
    def __init__(self, index: ModuleIndex, graphs: Mapping[int, UniformityGraph], effects: _EffectAnalysis) -> None:
        self.builder = ModuleBuilder(index)
        self._index, self._graphs, self._effects = index, graphs, effects
        # For each function: the nodes that its callers need to be uniform.
        self._required_nodes: defaultdict[int, set[int]] = defaultdict(set)
        # The functions that an invocation can still call after its exit.
        self._flagged_functions: set[int] = set()

    @cached_property
    def _bool_type(self) -> int:
        return self.builder.declare_global(Op.TypeBool)

    @cached_property
    def _flag(self) -> int:
        """A private variable that is true until the invocation exits."""
        builder = self.builder
        pointer_type = builder.declare_global(Op.TypePointer, StorageClass.Private, self._bool_type)
        initializer = builder.declare_global(Op.ConstantTrue, self._bool_type)
        return builder.add_global(Op.Variable, pointer_type, StorageClass.Private, initializer)

    def rewrite_function(self, graph: UniformityGraph, exits: Mapping[int, tuple[int, ...]]) -> None:
        # A uniform exit is not deferred.
        deferred_exits = {
            label: targets
            for label, targets in exits.items()
            if not graph.non_uniform_nodes.isdisjoint((label, graph.blocks[label].condition))
        }
        required_nodes = {*self._required_nodes[graph.function_id], *[*item.nodes for item in graph.requirements]}
        for label in exits.keys() - deferred_exits.keys():
            required_nodes.update((label, graph.blocks[label].condition or label))
        uniform_nodes = graph.find_dependencies(required_nodes).keys() - graph.non_uniform_nodes
        roots = (
            graph.live_blocks
            if graph.function_id in self._flagged_functions
            else [*targets for targets in deferred_exits.values()]
        )
        flagged_labels = find_reachable_nodes(roots, lambda label: graph.blocks[label].successors)
        guarded_instructions = self._select_guarded_instructions(graph, uniform_nodes, flagged_labels.keys())
        if not flagged_labels:
            return

        function = split_blocks(self._index, self._index.functions[graph.function_id].instructions)
        blocks = function.blocks
        for block in blocks.values():
            if block.is_loop_header and block.label in flagged_labels:
                self._exit_loop(blocks, block, is_uniform=block.label in uniform_nodes)
            for successor in block.successors if block.label in flagged_labels or block.label in deferred_exits else ():
                if _is_kill_block(blocks[successor]):
                    self._restrict_branch(block, successor)
        for label, targets in deferred_exits.items():
            self._defer_exit(blocks[label], targets)
        # A return that is now dead code would still make the control flow after it non-uniform.
        live_labels = find_reachable_nodes(
            list(blocks)[:1],
            lambda label: deferred_exits.get(label, blocks[label].successors),
        )
        for label in blocks.keys() - live_labels.keys():
            if blocks[label].terminator[0] == Op.Return:
                blocks[label].terminator = (Op.Unreachable,)
        parts = {label: self._guard_instructions(block, guarded_instructions[label]) for label, block in blocks.items()}
        for block in blocks.values():
            block.body = [_rename_predecessors(instruction, parts) for instruction in block.body]
        function.blocks = {block.label: block for part in parts.values() for block in part}
        self.builder.sections.functions[list(self._index.functions).index(graph.function_id)] = (
            function.list_instructions()
        )

    def _select_guarded_instructions(
        self, graph: UniformityGraph, uniform_nodes: Set[int], flagged_labels: Set[int]
    ) -> defaultdict[int, set[Instruction]]:
        """Return the instructions to skip after an exit, by block, and record the requirements of the callees."""
        guarded_instructions = defaultdict(set)
        for label in graph.live_blocks:
            for instruction in graph.blocks[label].body:
                match instruction:
                    case (Op.FunctionCall, _, result, callee_id, *arguments):
                        callee = self._graphs[callee_id]
                        nodes = set(callee.return_nodes if result in uniform_nodes else ())
                        for parameter, argument in zip(callee.parameters, arguments, strict=True):
                            is_output = parameter in callee.summary.pointer_contents
                            if is_output and graph.get_root_variable(argument) in uniform_nodes:
                                nodes.add(parameter)
                        self._required_nodes[callee_id] |= nodes
                        must_run = bool(nodes or callee.requirements)
                        if must_run and label in flagged_labels:
                            self._flagged_functions.add(callee_id)
                    case (Op.Store | Op.CopyMemory, pointer, *_):
                        must_run = graph.get_root_variable(pointer) in uniform_nodes
                    case _:
                        must_run = get_result_id(instruction) in uniform_nodes
                if not must_run and label in flagged_labels and self._effects.has_effect(instruction):
                    guarded_instructions[label].add(instruction)
        return guarded_instructions

    def _emit_boolean(self, block: BasicBlock, opcode: int, *operands: int) -> int:
        result = self.builder.allocate_id()
        block.body.append((opcode, self._bool_type, result, *operands))
        return result

    def _exit_loop(self, blocks: Mapping[int, BasicBlock], header: BasicBlock, *, is_uniform: bool) -> None:
        """Make an invocation that has exited leave the loop, whose values it may no longer compute correctly."""
        merge_label, _ = header.merge_targets
        if is_uniform:
            exit_blocks = [block for block in blocks.values() if merge_label in block.successors]
            if all(block.condition in self._index.globals for block in exit_blocks):
                raise _UnsupportedControlFlowError
            return
        # Every iteration passes through these blocks.
        labels = [header.label, *(header.successors if header.condition is None else ())]
        labels += [key for key, block in blocks.items() if {header.label, merge_label} == set(block.successors)]
        block = next((blocks[label] for label in labels if merge_label in blocks[label].successors), None)
        if block is None or len(block.successors) != 2:
            raise _UnsupportedControlFlowError
        (body_label,) = set(block.successors) - {merge_label}
        self._restrict_branch(block, body_label)

    def _restrict_branch(self, block: BasicBlock, target: int) -> None:
        """Make `block` branch to `target` only if the invocation has not exited."""
        match block.terminator:
            case (Op.BranchConditional, condition, true_label, false_label, *_) if true_label != false_label:
                flag = self._emit_boolean(block, Op.Load, self._flag)
                if target == true_label:
                    condition = self._emit_boolean(block, Op.LogicalAnd, condition, flag)
                else:
                    has_exited = self._emit_boolean(block, Op.LogicalNot, flag)
                    condition = self._emit_boolean(block, Op.LogicalOr, condition, has_exited)
                block.terminator = (Op.BranchConditional, condition, true_label, false_label)
            case _:
                raise _UnsupportedControlFlowError

    def _defer_exit(self, block: BasicBlock, targets: tuple[int, ...]) -> None:
        """Make `block` always branch to one of `targets`, and clear the flag where it would have taken another arm."""
        builder, (opcode, condition, *operands) = self.builder, block.terminator
        if opcode == Op.BranchConditional:
            is_true_arm = operands[0] in targets
            is_active = condition if is_true_arm else self._emit_boolean(block, Op.LogicalNot, condition)
            condition = builder.declare_global(Op.ConstantTrue if is_true_arm else Op.ConstantFalse, self._bool_type)
        else:
            _, selector_type, width, _ = self._index.get_value_type(condition)
            if width != 32:
                raise _UnsupportedControlFlowError
            is_default_active = operands[0] in targets
            has_match = builder.declare_global(Op.ConstantFalse, self._bool_type)
            for literal, label in batched(operands[1:], 2, strict=True):
                if (label in targets) != is_default_active:
                    literal_id = builder.declare_global(Op.Constant, selector_type, literal)
                    is_equal = self._emit_boolean(block, Op.IEqual, condition, literal_id)
                    has_match = self._emit_boolean(block, Op.LogicalOr, has_match, is_equal)
            is_active = self._emit_boolean(block, Op.LogicalNot, has_match) if is_default_active else has_match
            # The cases that exit are removed, so they take the default arm.
            default_label = operands[0] if is_default_active else targets[0]
            cases = [
                case for case in batched(operands[1:], 2, strict=True) if case[1] in set(targets) - {default_label}
            ]
            operands = [default_label, *[*case for case in cases]]
            condition = condition if cases else builder.declare_global(Op.Constant, selector_type, 0)
        flag = self._emit_boolean(block, Op.LogicalAnd, self._emit_boolean(block, Op.Load, self._flag), is_active)
        block.body.append((Op.Store, self._flag, flag))
        block.terminator = (opcode, condition, *operands)

    def _guard_instructions(self, block: BasicBlock, guarded_instructions: Set[Instruction]) -> list[BasicBlock]:
        """Split `block`, so that each of `guarded_instructions` runs only if the invocation has not exited."""
        if not guarded_instructions:
            return [block]
        if block.is_loop_header:
            raise _UnsupportedControlFlowError
        builder, parts, current_block = self.builder, [block], block
        instructions, merge, terminator = _sink_sampled_images(block.body), block.merge, block.terminator
        block.body = []
        for instruction, line in pair_with_lines(instructions):
            if instruction not in guarded_instructions:
                current_block.body.append(instruction)
                continue
            lines = [line] if line else []
            arm, merge_block = BasicBlock(builder.allocate_id(), lines[:]), BasicBlock(builder.allocate_id(), lines[:])
            flag = self._emit_boolean(current_block, Op.Load, self._flag)
            current_block.merge = (Op.SelectionMerge, merge_block.label, 0)
            current_block.terminator = (Op.BranchConditional, flag, arm.label, merge_block.label)
            arm.terminator = (Op.Branch, merge_block.label)
            if (type_id := get_result_type(instruction)) and self._index.definitions[type_id][0] != Op.TypeVoid:
                opcode, _, result, *operands = instruction
                value, null = builder.allocate_id(), builder.declare_global(Op.ConstantNull, type_id)
                merge_block.body.insert(0, (Op.Phi, type_id, result, value, arm.label, null, current_block.label))
                instruction = (opcode, type_id, value, *operands)
            arm.body.append(instruction)
            parts += (arm, current_block := merge_block)
        current_block.merge, current_block.terminator = merge, terminator
        return parts


def _is_kill_block(block: BasicBlock) -> bool:
    """A call that is followed by OpUnreachable is to a function that discards the fragment."""
    opcode = block.terminator[0]
    return opcode in _KILL_OPCODES or (
        opcode == Op.Unreachable and any(item[0] == Op.FunctionCall for item in block.body)
    )


def _sink_sampled_images(instructions: Iterable[Instruction]) -> list[Instruction]:
    """Move each OpSampledImage to its first use, because SPIR-V requires both to be in one block."""
    output, pending_images = [], dict[int, Instruction]()
    for instruction in instructions:
        if instruction[0] == Op.SampledImage:
            pending_images[get_result_id(instruction)] = instruction
            continue
        output += (
            [pending_images.pop(key) for key in get_operand_ids(instruction, ()) if key in pending_images]
            if pending_images
            else []
        )
        output.append(instruction)
    return output


def _rename_predecessors(instruction: Instruction, parts: Mapping[int, list[BasicBlock]]) -> Instruction:
    """A block that was split reaches its successors from its last part."""
    match instruction:
        case (Op.Phi, type_id, result, *incoming):
            incoming[1::2] = [parts[label][-1].label for label in incoming[1::2]]
            return (Op.Phi, type_id, result, *incoming)
    return instruction
