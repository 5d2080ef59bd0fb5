"""Device features that a module's instructions require but that its capabilities do not determine."""

from collections.abc import Iterator

from rgpu_core.spirv.grammar import ATOMIC_OPCODES, INSTRUCTIONS, ExecutionMode, ExecutionModel, Op, Scope, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.types import get_scalar_type

_SUBGROUP_OPCODES = {opcode for opcode, entry in INSTRUCTIONS.items() if entry.name.startswith("GroupNonUniform")}
_FLOAT_SUFFIXES = {Op.AtomicFAddEXT: "AtomicAdd", Op.AtomicFMinEXT: "AtomicMinMax", Op.AtomicFMaxEXT: "AtomicMinMax"}
_MEMORY_KINDS = {StorageClass.Workgroup: "Shared", StorageClass.Image: "Image"}
_STAGE_FEATURES = {ExecutionModel.TaskEXT: "taskShader", ExecutionModel.MeshEXT: "meshShader"}
_MODE_FEATURES = {
    ExecutionMode.LocalSizeId: "maintenance4",
    ExecutionMode.MaximallyReconvergesKHR: "shaderMaximalReconvergence",
    ExecutionMode.SubgroupUniformControlFlowKHR: "shaderSubgroupUniformControlFlow",
}


def find_code_features(index: ModuleIndex) -> Iterator[str]:
    """Yield feature names, possibly with duplicates."""
    yield from filter(None, (_STAGE_FEATURES.get(entry_point.model) for entry_point in index.entry_points))
    yield from filter(None, (_MODE_FEATURES.get(mode) for _, _, mode, *_ in index.sections.execution_modes))
    if Op.TerminateInvocation in index.opcodes:
        yield "shaderTerminateInvocation"
    for opcode, _, _, storage_class, *initializer in index.variables.values():
        if opcode == Op.Variable and storage_class == StorageClass.Workgroup and initializer:
            yield "shaderZeroInitializeWorkgroupMemory"
    opcodes = index.opcodes & (ATOMIC_OPCODES | _SUBGROUP_OPCODES | {Op.ReadClockKHR})
    for instruction in index.module.instructions if opcodes else ():
        if instruction[0] not in opcodes:
            continue
        match instruction:
            case (Op.AtomicStore, pointer_id, _, _, value_id, *_):
                yield from _find_atomic_feature(index, Op.AtomicStore, pointer_id, value_id)
            case (opcode, _, result_id, pointer_id, *_) if opcode in ATOMIC_OPCODES:
                yield from _find_atomic_feature(index, opcode, pointer_id, result_id)
            case (Op.ReadClockKHR, _, _, scope_id, *_):
                is_device_scope = index.get_constant_bits(scope_id) == Scope.Device
                yield "shaderDeviceClock" if is_device_scope else "shaderSubgroupClock"
            # AllEqual is the only subgroup operation whose value type differs from its result type.
            case (Op.GroupNonUniformAllEqual, _, _, _, value_id, *_) | (_, _, value_id, *_):
                match get_scalar_type(index, index.get_value_type(value_id)):
                    case (Op.TypeInt, _, 8 | 16 | 64, *_) | (Op.TypeFloat, _, 16, *_):
                        yield "shaderSubgroupExtendedTypes"


def _find_atomic_feature(index: ModuleIndex, opcode: int, pointer_id: int, value_id: int) -> Iterator[str]:
    _, _, storage_class, *_ = (*index.get_value_type(pointer_id), StorageClass.StorageBuffer)
    memory_kind = _MEMORY_KINDS.get(storage_class, "Buffer")
    match index.get_value_type(value_id):
        case (Op.TypeFloat, _, width, *_):
            yield f"shader{memory_kind}Float{width}{_FLOAT_SUFFIXES.get(opcode, 'Atomics')}"
        case (Op.TypeInt, _, 64, *_):
            yield f"shader{memory_kind}Int64Atomics"
