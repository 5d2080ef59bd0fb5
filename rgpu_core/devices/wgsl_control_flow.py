"""Finds the structured control flow that WGSL cannot express."""

from collections.abc import Iterator

from rgpu_core.spirv.blocks import BasicBlock, split_blocks
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction

# Tint's limit. A function's body and the innermost statement take two levels of it.
MAX_STATEMENT_DEPTH = 127
# A statement and its block are a level each, as are a case clause and a continuing block.
_LEVELS = frozendict({Op.BranchConditional: 2, Op.Switch: 3, Op.LoopMerge: 3})


def find_unsupported_control_flow(index: ModuleIndex) -> Iterator[tuple[str, Instruction]]:
    for function in index.functions.values() if index.opcodes & _LEVELS.keys() else ():
        branches = [instruction for instruction in function.instructions if instruction[0] in _LEVELS]
        # Only a switch with a case, besides the default, can fall through.
        has_cases = any(opcode == Op.Switch and len(operands) > 2 for opcode, *operands in branches)
        if has_cases or 2 + sum(_LEVELS[opcode] for opcode, *_ in branches) > MAX_STATEMENT_DEPTH:
            yield from _check_blocks(split_blocks(index, function.instructions).blocks)


def _check_blocks(blocks: dict[int, BasicBlock]) -> Iterator[tuple[str, Instruction]]:
    queue = list(blocks)[:1]
    depths, switches_by_case = dict.fromkeys(queue, 2), dict[int, BasicBlock]()
    for label in queue:
        block, depth = blocks[label], depths[label]
        for switch in (switches_by_case[target] for target in block.successors if target in switches_by_case):
            # A case may begin with the header of a loop, which has a back edge.
            if not any(blocks[target].is_loop_header and depths[target] < depth for target in block.successors):
                yield "a switch case that falls through", switch.terminator
        if block.terminator[0] == Op.Switch:
            switches_by_case |= {
                target: block for target in block.successors if target not in (*block.merge_targets, *depths)
            }
        inner_depth = (
            depth + _LEVELS.get(block.terminator[0], 0) + (_LEVELS[Op.LoopMerge] if block.is_loop_header else 0)
        )
        if inner_depth > MAX_STATEMENT_DEPTH:
            yield f"statements that are nested more than {MAX_STATEMENT_DEPTH} levels deep", block.terminator
            return
        targets = [(target, depth) for target in block.merge_targets[:1]]
        for target, target_depth in (
            *targets,
            *((key, inner_depth) for key in (*block.merge_targets[1:], *block.successors)),
        ):
            if target not in depths:
                depths[target] = target_depth
                queue.append(target)
