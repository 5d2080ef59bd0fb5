"""Changes scopes and decorations to the equivalent ones that naga accepts."""

from rgpu_core.devices.wgpu import find_interpolated_integers
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import ATOMIC_OPCODES, Decoration, MemoryModel, Op, Scope
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module

# The position of the memory scope.
_SCOPE_POSITIONS = frozendict(
    {**dict.fromkeys(ATOMIC_OPCODES, 4), Op.AtomicStore: 2, Op.ControlBarrier: 2, Op.MemoryBarrier: 1}
)


def adapt_to_wgsl(index: ModuleIndex) -> Module:
    builder = ModuleBuilder(index)
    # Only the fragment shader's decoration has an effect in Vulkan, where it must be Flat for an integer.
    for variable in find_interpolated_integers(index):
        builder.add_decoration(variable, Decoration.Flat)
    # WebGPU has one queue, so the scopes are equal. Device would require a capability that naga lacks.
    has_scopes = index.memory_model == MemoryModel.Vulkan and index.opcodes & _SCOPE_POSITIONS.keys()
    for function in builder.sections.functions if has_scopes else ():
        for offset, instruction in enumerate(function):
            position = _SCOPE_POSITIONS.get(instruction[0])
            if position and index.get_constant_bits(instruction[position]) == Scope.Device:
                scope = builder.declare_uint_constant(Scope.QueueFamily)
                function[offset] = (*instruction[:position], scope, *instruction[position + 1 :])
    return builder.build_module()
