"""WGSL's uniformity analysis, applied to the WGSL that naga generates from a SPIR-V module.

As in the WGSL specification, each function has a dependency graph, and a call uses a summary of the callee's graph.
A node is an id: a value, the content of a variable, the control flow in a block, or the control flow at the start of a
function. The analysis is conservative, because a variable has one node for all its assignments.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal
lazy from graphlib import TopologicalSorter

from msgspec import Struct

from rgpu_core.spirv.blocks import BasicBlock, find_enclosing_headers, find_reachable_nodes, split_blocks
from rgpu_core.spirv.grammar import ATOMIC_OPCODES, BuiltIn, Decoration, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_operand_ids, get_result_id
from rgpu_core.spirv.pointers import trace_pointer
from rgpu_core.spirv.types import get_pointee_type

type CollectiveKind = Literal["barrier", "derivative"]

# No id is 0. The negative of a loop header's label is the control flow before the loop.
NON_UNIFORM = 0
BARRIER_OPCODES = frozenset({Op.ControlBarrier, Op.MemoryBarrier})
DERIVATIVE_OPCODES = frozenset(
    {
        *range(Op.DPdx, Op.FwidthCoarse + 1),
        *(Op.ImageSampleImplicitLod, Op.ImageSampleDrefImplicitLod),
        *(Op.ImageSampleProjImplicitLod, Op.ImageSampleProjDrefImplicitLod),
    }
)
COLLECTIVE_OPCODES = BARRIER_OPCODES | DERIVATIVE_OPCODES
_NON_UNIFORM_OPCODES = DERIVATIVE_OPCODES | ATOMIC_OPCODES | {Op.ImageRead}
UNIFORM_BUILT_INS = (BuiltIn.WorkgroupId, BuiltIn.NumWorkgroups)


class UniformityRequirement(Struct, frozen=True):
    """A barrier or a derivative, or a call that reaches one. All of `nodes` must be uniform."""

    kind: CollectiveKind
    instruction: Instruction
    block: int
    nodes: tuple[int, ...]


class UniformityGraph:
    """`graphs` has the callees. `forced_targets` maps a block to the successors that it is assumed to take."""

    def __init__(
        self,
        index: ModuleIndex,
        function_id: int,
        graphs: Mapping[int, UniformityGraph],
        uniform_variables: Iterable[int],
        forced_targets: Mapping[int, tuple[int, ...]],
    ) -> None:
        self._index, self._graphs, self.function_id = index, graphs, function_id
        self.function = split_blocks(index, index.functions[function_id].instructions)
        self.blocks = self.function.blocks
        self.headers = find_enclosing_headers(self.blocks)
        self.parameters = [get_result_id(item) for item in self.function.prologue if item[0] == Op.FunctionParameter]
        self.dependencies: defaultdict[int, list[int]] = defaultdict(list)
        self.requirements: list[UniformityRequirement] = []
        self.return_nodes: list[int] = []
        self._forced_targets = forced_targets
        used_variables = index.variables.keys() & index.get_used_ids(function_id)
        for variable in used_variables.difference(uniform_variables):
            self.dependencies[variable].append(NON_UNIFORM)
        entry_labels = list(self.blocks)[:1]
        self.live_blocks = find_reachable_nodes(entry_labels, self.get_successors)
        for label in entry_labels:
            self.dependencies[label].append(function_id)
        for block in self.blocks.values():
            if block.label in self.live_blocks:
                self._add_control_flow(block)
                for instruction in block.body:
                    self._add_instruction(instruction, block.label)

    def get_successors(self, label: int) -> tuple[int, ...]:
        return self._forced_targets.get(label, self.blocks[label].successors)

    def get_root_variable(self, pointer: int) -> int:
        variable, _ = trace_pointer(self._index, pointer)
        return variable

    def list_constructs(self, label: int) -> Iterator[BasicBlock]:
        """Yield the headers of the constructs that the block's terminator is in, innermost first."""
        header = label if self.blocks[label].merge else self.headers[label]
        while header is not None:
            yield self.blocks[header]
            header = self.headers[header]

    def get_branch_nodes(self, label: int) -> list[int]:
        """Return the nodes that determine whether an invocation takes a given edge out of the block."""
        condition = self.blocks[label].condition
        return [label] if condition is None or len(self._forced_targets.get(label, ())) == 1 else [label, condition]

    def find_dependencies(self, nodes: Iterable[int]) -> dict[int, int | None]:
        return find_reachable_nodes(nodes, lambda node: self.dependencies.get(node, ()))

    @cached_property
    def non_uniform_nodes(self) -> set[int]:
        """The nodes that are non-uniform even if the function's arguments and its call are uniform."""
        dependents = defaultdict(list)
        for node, dependencies in self.dependencies.items():
            for dependency in dependencies:
                dependents[dependency].append(node)
        return set(find_reachable_nodes([NON_UNIFORM], dependents.__getitem__))

    def _get_entry_node(self, label: int) -> int:
        """Return the control flow on entry to a block, which for a loop header excludes the back edge."""
        return -label if self.blocks[label].is_loop_header else label

    def _add_control_flow(self, block: BasicBlock) -> None:
        dependencies, label, nodes = self.dependencies, block.label, self.get_branch_nodes(block.label)
        if block.is_loop_header:
            dependencies[label].append(-label)
        # The invocations that enter a construct reconverge at its merge block, unless some of them bypass it.
        self._add_to_merge_blocks([block] if block.merge else [], [self._get_entry_node(label)])
        match block.terminator:
            case (Op.Return | Op.ReturnValue, *value):
                self.return_nodes += [label, *value[:1]]
                self._add_to_merge_blocks(self.list_constructs(label), nodes)
        for target in self.get_successors(label):
            bypassed_headers: list[BasicBlock] = []
            for header in self.list_constructs(label):
                if target == header.label or target in header.merge_targets:
                    self._add_to_merge_blocks(bypassed_headers, nodes)
                    if header.is_loop_header:
                        # A break or a continue determines which invocations run the rest of the loop.
                        is_continue = target in header.merge_targets[1:] and target != header.label
                        dependencies[self._get_entry_node(target) if is_continue else header.label] += nodes
                    break
                bypassed_headers.append(header)
            else:
                dependencies[self._get_entry_node(target)] += nodes

    def _add_to_merge_blocks(self, headers: Iterable[BasicBlock], nodes: list[int]) -> None:
        for header in headers:
            merge_label, *_ = header.merge_targets
            self.dependencies[self._get_entry_node(merge_label)] += nodes

    def _add_instruction(self, instruction: Instruction, label: int) -> None:
        dependencies, opcode = self.dependencies, instruction[0]
        if opcode in COLLECTIVE_OPCODES:
            kind: CollectiveKind = "barrier" if opcode in BARRIER_OPCODES else "derivative"
            self.requirements.append(UniformityRequirement(kind, instruction, label, (label,)))
        match instruction:
            case (Op.Store | Op.CopyMemory, pointer, value, *_):
                dependencies[self.get_root_variable(pointer)] += (label, pointer, value)
            case (Op.Phi, _, result, *incoming):
                dependencies[result].append(label)
                for value, predecessor in zip(incoming[::2], incoming[1::2], strict=True):
                    if predecessor in self.live_blocks and label in self.get_successors(predecessor):
                        dependencies[result] += (value, *self.get_branch_nodes(predecessor))
            case (Op.FunctionCall, _, result, callee_id, *arguments):
                self._add_call(instruction, label, result, self._graphs[callee_id], arguments)
            case (Op.ArrayLength, _, result, *_):
                dependencies[result].append(label)
            case _ if result := get_result_id(instruction):
                dependencies[result] += (label, *get_operand_ids(instruction, ()))
                if opcode in _NON_UNIFORM_OPCODES:
                    dependencies[result].append(NON_UNIFORM)

    def _add_call(
        self, call: Instruction, label: int, result: int, callee: UniformityGraph, arguments: list[int]
    ) -> None:
        nodes = {NON_UNIFORM: NON_UNIFORM, callee.function_id: label} | dict(
            zip(callee.parameters, arguments, strict=True)
        )
        summary = callee.summary
        self.dependencies[result] += (label, *map(nodes.__getitem__, summary.result))
        for parameter, inputs in summary.pointer_contents.items():
            self.dependencies[self.get_root_variable(nodes[parameter])] += map(nodes.__getitem__, inputs)
        for kind, inputs in summary.requirements.items():
            self.requirements.append(UniformityRequirement(kind, call, label, tuple(map(nodes.__getitem__, inputs))))

    @cached_property
    def summary(self) -> FunctionSummary:
        input_nodes = (NON_UNIFORM, self.function_id, *self.parameters)

        def find_inputs(nodes: Iterable[int]) -> tuple[int, ...]:
            return tuple(filter(self.find_dependencies(nodes).__contains__, input_nodes))

        required_nodes: defaultdict[CollectiveKind, list[int]] = defaultdict(list)
        for requirement in self.requirements:
            required_nodes[requirement.kind] += requirement.nodes
        return FunctionSummary(
            result=find_inputs(self.return_nodes),
            pointer_contents={node: find_inputs([node]) for node in self.parameters if node in self.dependencies},
            requirements={kind: find_inputs(nodes) for kind, nodes in required_nodes.items()},
        )

    def find_violations(self) -> Iterator[tuple[CollectiveKind, list[Instruction]]]:
        """Yield one violation of each kind, with the instructions that compute the responsible branch conditions."""
        conditions = {block.condition for block in self.blocks.values()}
        violations = [item for item in self.requirements if not self.non_uniform_nodes.isdisjoint(item.nodes)]
        for kind, requirement in {item.kind: item for item in reversed(violations)}.items():
            predecessors, path = self.find_dependencies(requirement.nodes), []
            node = predecessors[NON_UNIFORM]
            while node is not None:
                path.append(node)
                node = predecessors[node]
            # The callee reports a violation that is entirely inside it.
            if path:
                condition_instructions = [self._index.definitions[node] for node in path if node in conditions]
                yield kind, condition_instructions or [requirement.instruction]


class FunctionSummary(Struct, frozen=True):
    """The inputs that each output depends on. An input is a parameter, the function's id or NON_UNIFORM."""

    result: tuple[int, ...]
    # Keyed by each pointer parameter that the function stores to.
    pointer_contents: dict[int, tuple[int, ...]]
    requirements: dict[CollectiveKind, tuple[int, ...]]


def build_uniformity_graphs(
    index: ModuleIndex, *, has_uniform_built_ins: bool, forced_targets: Mapping[int, tuple[int, ...]] = frozendict()
) -> dict[int, UniformityGraph]:
    """Return a graph for each function of the entry points that have a barrier or a derivative, callees first.

    naga copies built-ins to private variables, which are non-uniform. `has_uniform_built_ins` is for WGSL in which
    `UNIFORM_BUILT_INS` are passed to the entry point's function instead.
    """
    if index.opcodes.isdisjoint(COLLECTIVE_OPCODES):
        return {}
    functions = index.functions
    collective_ids = {key for key, function in functions.items() if _has_collective_operation(function.instructions)}
    call_trees = (index.build_call_tree(entry_point.function) for entry_point in index.entry_points)
    function_ids = [*call_tree for call_tree in call_trees if not collective_ids.isdisjoint(call_tree)]
    entry_ids = {entry_point.function for entry_point in index.entry_points}
    constants = {variable for variable in index.variables if is_read_only_resource(index, variable)}
    built_ins = {
        key for key in index.variables if index.get_decoration_value(key, Decoration.BuiltIn) in UNIFORM_BUILT_INS
    }
    graphs: dict[int, UniformityGraph] = {}
    for function_id in TopologicalSorter({key: functions[key].callees for key in function_ids}).static_order():
        variables = constants | built_ins if has_uniform_built_ins and function_id in entry_ids else constants
        graphs[function_id] = UniformityGraph(index, function_id, graphs, variables, forced_targets)
    return graphs


def _has_collective_operation(instructions: Iterable[Instruction]) -> bool:
    return not COLLECTIVE_OPCODES.isdisjoint([instruction[0] for instruction in instructions])


def is_read_only_resource(index: ModuleIndex, variable: int) -> bool:
    opcode, _, _, storage_class, *_ = index.variables[variable]
    if opcode != Op.Variable or storage_class not in (StorageClass.Uniform, StorageClass.StorageBuffer):
        return storage_class in (StorageClass.UniformConstant, StorageClass.PushConstant)
    _, block_id, *members = get_pointee_type(index, variable)
    if storage_class == StorageClass.Uniform and Decoration.BufferBlock not in index.get_decorations(block_id):
        return True
    return Decoration.NonWritable in index.get_decorations(variable) or all(
        Decoration.NonWritable in index.get_decorations(block_id, member) for member in range(len(members))
    )
