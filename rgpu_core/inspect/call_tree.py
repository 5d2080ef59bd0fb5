"""Inclusive sizes: each function with the code that is inlined into it or reached only through it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from statistics import mode

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.inspect.origins import SourceOrigin
from rgpu_core.inspect.sizes import SHARED_ROW, UNREACHABLE_ROW, distribute_bytes, measure_non_code_rows
from rgpu_core.inspect.source_calls import SourceCallGraph, SourceFunction
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import SpirvFunction
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.sections import LINE_OPCODES

CALL_TREE_NOTE = "The callers of inlined code and its number of copies are inferred from the order of its source lines."
# Deeper functions are attached at this depth, which bounds the recursion over the tree.
_MAX_DEPTH = 48
# The arguments of a call can follow the line of its name, and are evaluated first.
_CALL_LINE_TOLERANCE = 8


class CallNode(Struct, frozen=True):
    name: str
    # The size in bytes, including `children`.
    bytes: int
    self_bytes: int
    # The number of inlined copies. It is 0 for a function that is not inlined, and for a row that is no function.
    copy_count: int = 0
    # The number of call instructions, for a function that is not inlined.
    call_count: int = 0
    location: Location | None = None
    # Sorted by descending size.
    children: tuple[CallNode, ...] = ()


class _Node:
    def __init__(self, name: str, parent: _Node | None) -> None:
        self.name, self.parent = name, parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, _Node] = {}
        self.self_bytes = self.call_count = 0
        self.location: Location | None = None
        # How often each pair of a source position and an opcode occurs as inlined code.
        self.occurrences: Counter[object] = Counter()

    def get_child(self, name: str) -> _Node:
        if self.depth >= _MAX_DEPTH and self.parent:
            return self.parent.get_child(name)
        if name not in self.children:
            self.children[name] = _Node(name, self)
        return self.children[name]

    def iterate_subtree(self) -> Iterator[_Node]:
        yield self
        for child in self.children.values():
            yield from child.iterate_subtree()


class _Frame(Struct):
    node: _Node
    function: SourceFunction | None
    # The line of the last instruction in the function's own code.
    line: int = 0


def measure_call_tree(source_maps: Sequence[SourceMap]) -> tuple[CallNode, ...]:
    """Return the entry points and the rows that are not code. Their sizes sum to that of the modules."""
    root = _Node("", None)
    for source_map in source_maps:
        for row in measure_non_code_rows(source_map.index):
            root.get_child(row.name).self_bytes += row.bytes
        _add_functions(root, source_map)
    if all(source_map.wgsl_bytes is not None for source_map in source_maps):
        nodes, total = list(root.iterate_subtree()), sum(source_map.wgsl_bytes or 0 for source_map in source_maps)
        for node, size in zip(nodes, distribute_bytes([node.self_bytes for node in nodes], total), strict=True):
            node.self_bytes = size
    return _freeze_node(root).children


def _add_functions(root: _Node, source_map: SourceMap) -> None:
    """A function that is not inlined belongs to the innermost node that contains all of its calls."""
    index, graph = source_map.index, SourceCallGraph(source_map.origins.list_source_functions())
    entry_names = {entry_point.function: entry_point.name for entry_point in index.entry_points}
    try:
        sorter = TopologicalSorter({key: function.callees for key, function in index.functions.items()})
        callees_first = list(sorter.static_order())
    except CycleError:
        raise index.create_error("a function calls itself, which SPIR-V forbids") from None
    call_sites: defaultdict[int, list[_Node]] = defaultdict(list)
    for function_id in filter(index.functions.__contains__, reversed(callees_first)):
        function, sites = index.functions[function_id], call_sites[function_id]
        name = entry_names.get(function_id) or source_map.get_function_name(function_id)
        source_function = _identify_function(name, function, source_map, graph)
        if function_id in entry_names:
            node = root.get_child(name)
        else:
            parent = reduce(_find_common_ancestor, sites) if sites else root.get_child(UNREACHABLE_ROW)
            parent = root.get_child(SHARED_ROW) if parent is root else parent
            node = parent.get_child(source_function.name if source_function else name)
            node.call_count += len(sites)
        _add_instructions(_Frame(node, source_function), function, source_map, graph, call_sites)


def _identify_function(
    name: str, function: SpirvFunction, source_map: SourceMap, graph: SourceCallGraph
) -> SourceFunction | None:
    """Find the source of the function with the debug or entry point name `name`."""
    # `<a::B<T>>::f::<U>` is the function `f`.
    identifiers = re.findall(r"\w+", re.sub(r"(?<=\w)::<.*>$", "", name))
    candidates = graph.list_functions(identifiers[-1]) if identifiers else []
    lines = filter(None, dict.fromkeys(source_map.get_function_lines(function).lines))
    origin_names = {source_map.origins.resolve_origin(line).function for line in lines}
    return max(
        candidates,
        key=lambda item: (len(set(identifiers) & set(item.name.split("::"))), item.name in origin_names),
        default=None,
    )


def _add_instructions(
    base: _Frame,
    function: SpirvFunction,
    source_map: SourceMap,
    graph: SourceCallGraph,
    call_sites: defaultdict[int, list[_Node]],
) -> None:
    stack, previous_line, origin = [base], None, None
    lines = source_map.get_function_lines(function).lines or [None] * len(function.instructions)
    next_user_origins = _list_next_user_origins(lines, source_map, graph)
    for instruction, line, next_origin in zip(function.instructions, lines, next_user_origins, strict=True):
        if (opcode := instruction[0]) in LINE_OPCODES:
            continue
        if line and line != previous_line:
            previous_line, origin = line, source_map.origins.resolve_origin(line)
            if next_origin and _is_called_by_next_function(stack, origin, next_origin, graph):
                _enter_origin(stack, next_origin, graph)
            _enter_origin(stack, origin, graph)
        node = stack[-1].node
        node.self_bytes += 4 * len(instruction)
        if line and len(stack) > 1 and origin and origin.location:
            node.occurrences[line, opcode] += 1
        if opcode == Op.FunctionCall:
            _, _, _, callee_id, *_ = instruction
            call_sites[callee_id].append(node)


def _list_next_user_origins(
    lines: Sequence[Instruction | None], source_map: SourceMap, graph: SourceCallGraph
) -> list[SourceOrigin | None]:
    """Return for each of `lines` the origin of the first line from there on that is in user code."""
    origins = {line: source_map.origins.resolve_origin(line) for line in set(lines) if line}
    functions = {line: graph.functions.get(origin.function or "") for line, origin in origins.items()}
    user_origins = {line: origins[line] for line, function in functions.items() if function and function.is_user_code}
    next_origins: list[SourceOrigin | None] = [None]
    for line in reversed(lines):
        next_origins.append(user_origins.get(line or (), next_origins[-1]))
    return next_origins[:0:-1]


def _is_called_by_next_function(
    stack: Sequence[_Frame], origin: SourceOrigin, next_origin: SourceOrigin, graph: SourceCallGraph
) -> bool:
    """A function can start with a library call, whose code then precedes the function's first own instruction."""
    callee = graph.functions.get(origin.function or "")
    if callee is None or callee.is_user_code or callee.is_called_implicitly:
        return False
    current_function = next(
        (frame.function for frame in reversed(stack) if frame.function and frame.function.is_user_code), None
    )
    if current_function and graph.find_call_path(current_function, callee, 0) is not None:
        return False
    return graph.find_call_path(graph.functions[next_origin.function or ""], callee, 0) is not None


def _enter_origin(stack: list[_Frame], origin: SourceOrigin, graph: SourceCallGraph) -> None:
    """Update the inferred stack of inlined calls for an instruction from `origin`."""
    if origin.function is None:
        stack[0].node.location = stack[0].node.location or origin.location
        return
    callee = graph.functions.get(origin.function)
    names = [frame.function.name if frame.function else frame.node.name for frame in stack]
    if origin.function in names:
        del stack[names.index(origin.function) + 1 :]
    else:
        depth, path = _find_caller(stack, callee, graph)
        del stack[depth + 1 :]
        for function in path:
            stack.append(_Frame(stack[-1].node.get_child(function.name), function))
        stack.append(_Frame(stack[-1].node.get_child(origin.function), callee))
    frame = stack[-1]
    frame.line = origin.location.line if origin.location else 0
    frame.node.location = frame.node.location or origin.location


def _find_caller(
    stack: Sequence[_Frame], callee: SourceFunction | None, graph: SourceCallGraph
) -> tuple[int, tuple[SourceFunction, ...]]:
    """Return the depth of the frame that calls `callee`, and the functions between the two."""
    callers = [(depth, frame.function, frame.line) for depth, frame in enumerate(stack) if frame.function][::-1]
    user_depth = next((depth for depth, function, _ in callers if function.is_user_code), 0)
    if callee is None or callee.is_called_implicitly:
        return user_depth, ()
    # Prefer a call that the caller has not passed yet.
    for tolerance in (_CALL_LINE_TOLERANCE, None):
        for depth, function, line in callers:
            first_line = 0 if tolerance is None else line - tolerance
            if (path := graph.find_call_path(function, callee, first_line)) is not None:
                return depth, path
    return user_depth, ()


def _find_common_ancestor(left: _Node, right: _Node) -> _Node:
    while left is not right:
        left, right = (left, right) if left.depth >= right.depth else (right, left)
        assert left.parent
        left = left.parent
    return left


def _freeze_node(node: _Node) -> CallNode:
    children = sorted(map(_freeze_node, node.children.values()), key=lambda child: (-child.bytes, child.name))
    size = node.self_bytes + sum(child.bytes for child in children)
    # Each copy of a function repeats each of its instructions once, unless the optimizer removes or merges some.
    copy_count = mode(node.occurrences.values()) if node.occurrences else 0
    nonempty_children = tuple(child for child in children if child.bytes)
    return CallNode(node.name, size, node.self_bytes, copy_count, node.call_count, node.location, nonempty_children)


def walk_call_tree(nodes: Sequence[CallNode], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], CallNode]]:
    """Yield each node in preorder, with the names of its ancestors."""
    for node in nodes:
        yield path, node
        yield from walk_call_tree(node.children, (*path, node.name))


def list_callers(nodes: Sequence[CallNode], name: str) -> list[tuple[tuple[str, ...], CallNode]]:
    """Return each occurrence of the function `name` with its call path, largest first. A `::` suffix also matches."""
    matches = (item for item in walk_call_tree(nodes) if f"::{item[1].name}".endswith(f"::{name}"))
    return sorted(matches, key=lambda item: -item[1].bytes)
