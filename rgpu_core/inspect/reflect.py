"""Module reflection. It requires neither a validator nor a toolchain."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec.structs import replace

from rgpu_core.devices.code_features import find_code_features
from rgpu_core.devices.requirements import LAYOUT_FEATURES, collect_module_requirements, resolve_host_requirements
from rgpu_core.devices.wgpu import find_unsupported_constructs
from rgpu_core.inspect.base_reflection import BaseModuleReflection, copy_names
from rgpu_core.inspect.interface import InterfaceReflector
from rgpu_core.inspect.model import Binding, EntryPointInfo, ModuleInfo
from rgpu_core.inspect.types import CHARACTERS_PER_FIELD, TypeReflector
from rgpu_core.link.capabilities.resolution import infer_entry_point_capabilities
from rgpu_core.spirv.grammar import Op, get_enumerant_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.targets import Target

# Fields, functions and execution modes, counted once for each entry point that reaches them.
MAX_REFLECTION_COST = 2_000_000
INSTRUCTIONS_PER_COST_UNIT = 20
_VERTEX_PIPELINE_MODELS = ("Vertex", "Geometry", "TessellationControl", "TessellationEvaluation")


def reflect_module(
    module: Module | ModuleIndex,
    base_reflection: BaseModuleReflection | None = None,
    *,
    target: Target | None = None,
    validator: Iterable[str] = (),
) -> ModuleInfo:
    """Reflect `module`. With `base_reflection`, names, types and lines are those of the Rust source.

    `validator` lists the link's validator options, because each block layout option requires a device feature.
    """
    index = module if isinstance(module, ModuleIndex) else ModuleIndex(module)
    module, target = index.module, target or index.inferred_target
    interface = InterfaceReflector(index)
    if not index.entry_points and Op.GraphEntryPointARM not in index.opcodes and "Linkage" not in index.capabilities:
        raise index.create_error("the module has no entry point and is not a library, so it is truncated or incomplete")
    # A small module can reuse a large type or function often enough to make reflection unbounded.
    if any(total > MAX_REFLECTION_COST for total in accumulate(_iterate_costs(index, interface.types))):
        raise index.create_error(f"the entry points reach more than {MAX_REFLECTION_COST} fields and functions")
    entry_points = tuple(
        replace(interface.reflect_entry_point(entry_point), capabilities=capabilities)
        for entry_point, capabilities in zip(index.entry_points, infer_entry_point_capabilities(index), strict=True)
    )
    graphs = tuple(interface.reflect_graphs())
    entry_points += graphs
    spec_constants = tuple(interface.spec_constants.values())
    if base_reflection:
        entry_points = tuple(map(base_reflection.annotate_entry_point, entry_points))
        spec_constants = copy_names(spec_constants, base_reflection.interface.spec_constants.values(), "id")
    bindings = [*entry_point.bindings for entry_point in entry_points]
    blocks = [entry_point.push_constants for entry_point in entry_points if entry_point.push_constants]
    used_ids = {*(*index.get_used_variables(entry_point), *entry_point.interface) for entry_point in index.entry_points}
    used_ids.update(*(graph.interface_ids for graph in graphs))
    bindings += [replace(binding, used=False) for key, binding in interface.bindings.items() if key not in used_ids]
    blocks += [block for variable_id, block in interface.push_constants.items() if variable_id not in used_ids]
    features = sorted({*find_code_features(index), *_find_interface_features(entry_points, validator)})
    requirements = collect_module_requirements(module.version, index.capabilities, index.extensions, features)
    _, vulkan_minor = target.vulkan_version or (1, 0)
    return ModuleInfo(
        bytes=module.byte_size,
        target=target.name,
        spirv_version="{}.{}".format(*module.version),
        memory_model=get_enumerant_name("MemoryModel", index.memory_model),
        capabilities=index.capabilities,
        extensions=index.extensions,
        entry_points=entry_points,
        requires=resolve_host_requirements(requirements, vulkan_minor),
        code_features=tuple(features),
        wgpu_obstacles=tuple(
            dict.fromkeys(
                item.description for item in find_unsupported_constructs(index, is_wgsl=target.family == "naga")
            )
        ),
        bindings=_deduplicate_bindings(bindings),
        spec_constants=spec_constants,
        push_constants=tuple(dict.fromkeys(blocks)),
    )


def _iterate_costs(index: ModuleIndex, types: TypeReflector) -> Iterator[int]:
    def compute_variable_cost(variable_id: int) -> int:
        name_cost = len(index.names.get(variable_id, "")) // CHARACTERS_PER_FIELD
        return types.count_fields(index.variables[variable_id]) + name_cost

    yield sum(map(compute_variable_cost, index.variables))
    for entry_point in index.entry_points:
        functions = map(index.functions.__getitem__, index.build_call_tree(entry_point.function))
        yield sum(1 + len(function.instructions) // INSTRUCTIONS_PER_COST_UNIT for function in functions)
        yield sum(map(len, entry_point.modes))
    for entry_point in index.entry_points:
        variable_ids = index.variables.keys() & {*index.get_used_variables(entry_point), *entry_point.interface}
        yield sum(map(compute_variable_cost, variable_ids))


def _find_interface_features(entry_points: Iterable[EntryPointInfo], validator: Iterable[str]) -> Iterator[str]:
    yield from (LAYOUT_FEATURES[option] for option in validator if option in LAYOUT_FEATURES)
    for entry_point in entry_points:
        if any(binding.used and binding.access != "read" for binding in entry_point.bindings):
            if entry_point.execution_model == "Fragment":
                yield "fragmentStoresAndAtomics"
            elif entry_point.execution_model in _VERTEX_PIPELINE_MODELS:
                yield "vertexPipelineStoresAndAtomics"


def _deduplicate_bindings(bindings: Iterable[Binding]) -> tuple[Binding, ...]:
    unique_bindings = dict.fromkeys(bindings)
    results = (item for item in unique_bindings if item.used or replace(item, used=True) not in unique_bindings)
    return tuple(sorted(results, key=lambda binding: binding.slot))
