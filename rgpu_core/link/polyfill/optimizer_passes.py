"""Keeps the time and the memory of spirv-opt linear in the size of a polyfilled function.

`--redundancy-elimination` copies its table of all dominating values for each basic block. Polyfills multiply the number
of values, and each bounds check or division check adds a level to the dominator tree.
"""

from collections import Counter
from graphlib import CycleError, TopologicalSorter

from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex

# In branches times instructions. At this limit the pass takes about 0.5 s and 200 MB.
MAX_REDUNDANCY_ELIMINATION_COST = 4_000_000

_DEAD_CODE = "eliminate-dead-code-aggressive"
_LOCAL_STORES = ("eliminate-local-single-block", "eliminate-local-single-store", _DEAD_CODE)
_LOCAL_VARIABLES = ("scalar-replacement=100", "convert-local-access-chains", *_LOCAL_STORES, "ssa-rewrite", _DEAD_CODE)
# The passes of `-O`, except that redundancies are eliminated only within each basic block.
LINEAR_PASSES = (
    *("wrap-opkill", "eliminate-dead-branches", "merge-return", "inline-entry-points-exhaustive"),
    *("eliminate-dead-functions", _DEAD_CODE, "private-to-local", *_LOCAL_STORES, *_LOCAL_VARIABLES),
    *("ccp", _DEAD_CODE, "loop-unroll", "eliminate-dead-branches", "local-redundancy-elimination"),
    *("combine-access-chains", "simplify-instructions", *_LOCAL_VARIABLES, "vector-dce", "eliminate-dead-inserts"),
    *("eliminate-dead-branches", "simplify-instructions", "if-conversion", "copy-propagate-arrays"),
    *("reduce-load-size", _DEAD_CODE, "merge-blocks", "local-redundancy-elimination", "eliminate-dead-branches"),
    *("merge-blocks", "simplify-instructions"),
)


def requires_linear_passes(index: ModuleIndex) -> bool:
    """Return whether a function exceeds MAX_REDUNDANCY_ELIMINATION_COST after its callees are inlined."""
    callees = {function.id: function.callees for function in index.functions.values()}
    try:
        functions = [index.functions[key] for key in TopologicalSorter(callees).static_order()]
    except CycleError, KeyError:
        # The validator reports recursion and undefined functions.
        return False
    branch_counts: Counter[int] = Counter()
    instruction_counts: Counter[int] = Counter()
    for function in functions:
        opcode_counts = Counter(instruction[0] for instruction in function.instructions)
        branch_count = opcode_counts[Op.SelectionMerge] + opcode_counts[Op.LoopMerge]
        # Debug information must not change the code.
        instruction_count = len(function.instructions) - opcode_counts[Op.Line] - opcode_counts[Op.NoLine]
        for _, _, _, callee, *_ in filter_by_opcode(function.instructions, Op.FunctionCall):
            branch_count += branch_counts[callee]
            instruction_count += instruction_counts[callee]
        if branch_count * instruction_count > MAX_REDUNDANCY_ELIMINATION_COST:
            return True
        branch_counts[function.id], instruction_counts[function.id] = branch_count, instruction_count
    return False
