"""The basic blocks and structured control flow of a function."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import TERMINATOR_OPCODES
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import get_operand_ids


class BasicBlock(Struct):
    label: int
    # The instructions after the label, without `merge` and `terminator`.
    body: list[Instruction]
    # OpSelectionMerge or OpLoopMerge, if the block is the header of a construct.
    merge: Instruction | None = None
    terminator: Instruction = ()
    # The condition or selector of `terminator`.
    condition: int | None = None
    successors: tuple[int, ...] = ()

    @property
    def is_loop_header(self) -> bool:
        return self.merge is not None and self.merge[0] == Op.LoopMerge

    @property
    def merge_targets(self) -> tuple[int, ...]:
        """The merge block of a header and then, for a loop, its continue target."""
        match self.merge:
            case (Op.LoopMerge, merge_label, continue_label, *_):
                return merge_label, continue_label
            case (_, merge_label, *_):
                return (merge_label,)
        return ()

    def list_instructions(self) -> list[Instruction]:
        return [(Op.Label, self.label), *self.body, *([self.merge] if self.merge else []), self.terminator]


class FunctionBody(Struct):
    # OpFunction and the parameters.
    prologue: list[Instruction]
    # Keyed by label, in module order, so the entry block is first.
    blocks: dict[int, BasicBlock]
    # OpFunctionEnd and what follows it.
    epilogue: list[Instruction]

    def list_instructions(self) -> list[Instruction]:
        return [*self.prologue, *[*block.list_instructions() for block in self.blocks.values()], *self.epilogue]


def split_blocks(index: ModuleIndex, instructions: Sequence[Instruction]) -> FunctionBody:
    """Line instructions between two blocks are dropped."""
    function = FunctionBody([], {}, [])
    block, output = BasicBlock(0, []), function.prologue
    for instruction in instructions:
        opcode = instruction[0]
        if opcode == Op.Label:
            _, label, *_ = instruction
            block = function.blocks[label] = BasicBlock(label, [])
            output = block.body
        elif opcode in (Op.SelectionMerge, Op.LoopMerge):
            block.merge = instruction
        elif opcode in TERMINATOR_OPCODES:
            block.terminator, output = instruction, []
            if opcode in (Op.Branch, Op.BranchConditional, Op.Switch):
                targets = get_operand_ids(instruction, index.wide_selectors)
                block.condition = None if opcode == Op.Branch else targets.pop(0)
                block.successors = tuple(dict.fromkeys(targets))
        else:
            if opcode == Op.FunctionEnd:
                output = function.epilogue
            output.append(instruction)
    return function


def find_reachable_nodes(roots: Iterable[int], get_successors: Callable[[int], Iterable[int]]) -> dict[int, int | None]:
    """Map each node that is reachable from `roots`, in breadth-first order, to its predecessor on a shortest path."""
    predecessors: dict[int, int | None] = dict.fromkeys(roots)
    queue = list(predecessors)
    for node in queue:
        for successor in get_successors(node):
            if successor not in predecessors:
                predecessors[successor] = node
                queue.append(successor)
    return predecessors


def find_enclosing_headers(blocks: dict[int, BasicBlock]) -> dict[int, int | None]:
    """Map each structurally reachable block to the header of the innermost construct that contains it.

    A header is not contained in its own construct. The order is breadth first, so a header precedes its blocks.
    """
    queue = list(blocks)[:1]
    headers: dict[int, int | None] = dict.fromkeys(queue)
    for label in queue:
        block = blocks[label]
        inner_header = label if block.merge else headers[label]
        targets = [(target, headers[label]) for target in block.merge_targets[:1]]
        targets += [(target, inner_header) for target in (*block.merge_targets[1:], *block.successors)]
        for target, header in targets:
            if target not in headers:
                headers[target] = header
                queue.append(target)
    return headers
