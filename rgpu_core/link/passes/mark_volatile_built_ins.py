"""Marks the built-in inputs whose value can change during an invocation as volatile."""

from collections.abc import Iterable, Iterator

from rgpu_core.link.analysis.instructions import filter_by_opcode, get_storage_class
from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.generated.enums import BuiltIn, Decoration, ExecutionModel, MemoryAccess, MemoryModel, Op
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module

# A ray tracing invocation may move to another subgroup at every shader call.
_SUBGROUP_BUILT_INS = (
    *(BuiltIn.SMIDNV, BuiltIn.WarpIDNV, BuiltIn.SubgroupSize, BuiltIn.SubgroupLocalInvocationId),
    *(BuiltIn.SubgroupEqMask, BuiltIn.SubgroupGeMask, BuiltIn.SubgroupGtMask),
    *(BuiltIn.SubgroupLeMask, BuiltIn.SubgroupLtMask),
)
_VOLATILE_BUILT_INS: frozendict[int, tuple[int, ...]] = frozendict(
    dict.fromkeys((ExecutionModel.RayGenerationKHR, ExecutionModel.ClosestHitKHR), _SUBGROUP_BUILT_INS)
    | dict.fromkeys((ExecutionModel.MissKHR, ExecutionModel.CallableKHR), _SUBGROUP_BUILT_INS)
    | {ExecutionModel.IntersectionKHR: (*_SUBGROUP_BUILT_INS, BuiltIn.RayTmaxKHR)}
)


def mark_volatile_built_ins(index: ModuleIndex, config: LinkConfig) -> Module:
    """The Vulkan memory model requires Volatile on every load; the older models require it on the variable."""
    built_ins_by_model = dict(_VOLATILE_BUILT_INS)
    if config.version >= (1, 6) and Op.DemoteToHelperInvocation in index.opcodes:
        built_ins_by_model[ExecutionModel.Fragment] = (BuiltIn.HelperInvocation,)
    variables = {
        variable
        for entry_point in index.entry_points
        if entry_point.model in built_ins_by_model
        for variable in entry_point.interface
        if index.get_decoration_value(variable, Decoration.BuiltIn) in built_ins_by_model[entry_point.model]
    }
    if not variables:
        return index.module
    builder = ModuleBuilder(index)
    if index.memory_model == MemoryModel.Vulkan:
        volatile_loads = {load: _add_volatile_flag(load) for load in _find_loads(index, variables)}
        for body in builder.sections.functions:
            body[:] = [volatile_loads.get(instruction, instruction) for instruction in body]
    else:
        for variable in sorted(variables - index.find_decorated_ids(Decoration.Volatile)):
            builder.add_decoration(variable, Decoration.Volatile)
    return builder.build_module()


def has_volatile_input(index: ModuleIndex) -> bool:
    """Whether the module has volatile or coherent loads from read-only memory. spirv-opt merges such loads."""
    non_writable = index.find_decorated_ids(Decoration.NonWritable)
    read_only = [
        variable
        for variable in index.variables
        if (storage_class := get_storage_class(index, variable)) == StorageClass.Input
        or (storage_class != StorageClass.UniformConstant and variable in non_writable)
    ]
    decorations = {decoration for variable in read_only for decoration in index.get_decorations(variable)}
    if not decorations.isdisjoint((Decoration.Volatile, Decoration.Coherent)):
        return True
    flags = MemoryAccess.Volatile | MemoryAccess.NonPrivatePointer
    return any(access and access[0] & flags for _, _, _, _, *access in _find_loads(index, read_only))


def _find_loads(index: ModuleIndex, variables: Iterable[int]) -> Iterator[Instruction]:
    pointers = set(variables)
    for instruction in filter_by_opcode(index.module.instructions, *ACCESS_CHAIN_OPCODES, Op.CopyObject, Op.Load):
        opcode, _, result, pointer, *_ = instruction
        if pointer in pointers and opcode == Op.Load:
            yield instruction
        elif pointer in pointers:
            pointers.add(result)


def _add_volatile_flag(load: Instruction) -> Instruction:
    _, result_type, result, pointer, *access = load
    mask, *parameters = access or [0]
    return (Op.Load, result_type, result, pointer, mask | MemoryAccess.Volatile, *parameters)
