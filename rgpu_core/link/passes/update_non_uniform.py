"""Corrects NonUniform decorations. spirv-std adds one to every image access, and none to buffer accesses."""

from itertools import filterfalse

from rgpu_core.link.analysis.descriptors import DescriptorArrays, find_derived_ids
from rgpu_core.link.analysis.divergence import find_divergent_values
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Decoration, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import get_result_id


def update_non_uniform(index: ModuleIndex, config: LinkConfig) -> Module:
    """An entry point keeps its decorations if it indexes descriptors dynamically and ShaderNonUniform is allowed.

    With the `repair` option, it also keeps them if an index is divergent, and every derived value is decorated.
    """
    if not config.policy.repair_miscompilations:
        return index.module
    arrays = DescriptorArrays(index)
    all_accesses = ((function_id, list(arrays.find_dynamic_accesses(function_id))) for function_id in index.functions)
    accesses_by_function = {function_id: accesses for function_id, accesses in all_accesses if accesses}
    divergent_ids = find_divergent_values(index) if accesses_by_function and config.options.repair else set()
    required_by_function = {
        function_id: find_derived_ids(index, function_id, ids)
        for function_id, accesses in accesses_by_function.items()
        if (ids := {get_result_id(access) for access, _, indices in accesses if not divergent_ids.isdisjoint(indices)})
    }
    unneeded_ids = index.find_decorated_ids(Decoration.NonUniform)
    missing_ids = set[int]().union(*required_by_function.values()) - unneeded_ids
    is_allowed = config.capability_policy.is_allowed("ShaderNonUniform")
    non_uniform_functions = accesses_by_function if is_allowed else required_by_function
    reachability = Reachability(index)
    for entry_point in index.entry_points if non_uniform_functions else ():
        reachable_ids = reachability.find_entry_point_ids(entry_point)
        if not reachable_ids.isdisjoint(non_uniform_functions):
            unneeded_ids = unneeded_ids - reachable_ids
    if not (unneeded_ids or missing_ids):
        return index.module
    builder = ModuleBuilder(index)
    stale_decorations = {(Op.Decorate, value, Decoration.NonUniform) for value in unneeded_ids}
    builder.sections.annotations = list(filterfalse(stale_decorations.__contains__, index.sections.annotations))
    for value in sorted(missing_ids):
        builder.add_decoration(value, Decoration.NonUniform)
    return builder.build_module()
