"""A module's interface. The field names are public API and match the JSON output. Enumerants use SPIR-V's names."""

from typing import Literal

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.devices.model import HostRequirements

type Access = Literal["read", "write", "read-write"]


class StructMember(Struct, frozen=True, kw_only=True):
    """A field of a struct in a buffer. `offset` is relative to the enclosing struct."""

    name: str
    offset: int
    layout: TypeLayout


class TypeLayout(Struct, frozen=True, kw_only=True):
    # In Rust's notation: `u32`, `vec3<f32>`, `[Particle; 8]`, `[u32]`.
    type: str
    # Bytes to the end of the last field. A runtime array counts as empty.
    size: int
    # Bytes between array elements or matrix columns (rows, if `row_major`).
    stride: int | None = None
    row_major: bool = False
    element: TypeLayout | None = None
    members: tuple[StructMember, ...] = ()


class Binding(Struct, frozen=True, kw_only=True):
    set: int
    binding: int
    name: str
    # The Vulkan name, without `VK_DESCRIPTOR_TYPE_`.
    descriptor_type: str
    # The number of descriptors. None for an array whose length the host sets.
    count: int | None = 1
    # The declared access, which the pipeline layout must match.
    access: Access = "read"
    # False if it is declared but never referenced.
    used: bool = True
    # The type of a single descriptor.
    type: str = ""
    layout: TypeLayout | None = None
    image_format: str | None = None
    input_attachment_index: int | None = None
    # The bound range must be a multiple of this many bytes: 4 if a polyfill reads narrow integers as words.
    size_multiple: int = 1

    @property
    def slot(self) -> tuple[int, int]:
        return self.set, self.binding


class PushConstants(Struct, frozen=True, kw_only=True):
    name: str
    # The range for the pipeline layout: from the first field to the end of the last, in multiples of 4.
    offset: int
    size: int
    layout: TypeLayout


class InterfaceVariable(Struct, frozen=True, kw_only=True):
    """An input or output. A block, such as `gl_PerVertex`, is reported member by member."""

    name: str
    type: str
    location: int | None = None
    component: int | None = None
    built_in: str | None = None
    # Such as "Flat" and "Centroid".
    decorations: tuple[str, ...] = ()

    @property
    def slot(self) -> tuple[int, int]:
        return self.location or 0, self.component or 0


class SpecConstant(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    type: str
    default: bool | int | float | None


class SharedVariable(Struct, frozen=True):
    name: str
    type: str
    bytes: int


class ExecutionModeInfo(Struct, frozen=True):
    name: str
    # An id operand is replaced by its constant's value, or by None if it cannot be evaluated.
    operands: tuple[int | None, ...] = ()


class EntryPointInfo(Struct, frozen=True, kw_only=True):
    name: str
    execution_model: str
    id: int
    # Evaluated with the default values of specialization constants.
    workgroup_size: tuple[int, int, int] | None = None
    # The capabilities that its code requires, a subset of those that the module declares.
    capabilities: tuple[str, ...] = ()
    inputs: tuple[InterfaceVariable, ...] = ()
    outputs: tuple[InterfaceVariable, ...] = ()
    push_constants: PushConstants | None = None
    bindings: tuple[Binding, ...] = ()
    spec_constants: tuple[SpecConstant, ...] = ()
    workgroup_variables: tuple[SharedVariable, ...] = ()
    # Bytes, as Vulkan counts them against `maxComputeSharedMemorySize`.
    workgroup_memory: int = 0
    execution_modes: tuple[ExecutionModeInfo, ...] = ()
    interface_ids: tuple[int, ...] = ()
    source: Location | None = None
    # Pairs of a Vulkan limit and the value that it needs, except for the limits on descriptors.
    limit_usage: tuple[tuple[str, int], ...] = ()


class ModuleInfo(Struct, frozen=True, kw_only=True):
    bytes: int
    target: str
    # Such as "1.5".
    spirv_version: str
    memory_model: str
    capabilities: tuple[str, ...]
    extensions: tuple[str, ...]
    entry_points: tuple[EntryPointInfo, ...]
    # Assumes that the host requests the target's Vulkan version.
    requires: HostRequirements = HostRequirements()
    # The device features that the code requires in addition to those of its capabilities.
    code_features: tuple[str, ...] = ()
    # Constructs that Vulkan accepts and WebGPU rejects.
    wgpu_obstacles: tuple[str, ...] = ()
    # All declared resources, whether or not an entry point uses them.
    bindings: tuple[Binding, ...] = ()
    spec_constants: tuple[SpecConstant, ...] = ()
    push_constants: tuple[PushConstants, ...] = ()
