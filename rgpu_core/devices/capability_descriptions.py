"""Short descriptions of the capabilities that shaders commonly use."""

from rgpu_core.devices.requirements import get_capability_requirement
from rgpu_core.devices.rules import EnableCondition

_DESCRIPTIONS = frozendict(
    Shader="Required by every Vulkan shader.",
    VulkanMemoryModel="Ordering rules for memory shared between invocations. rust-gpu declares it for Vulkan.",
    VulkanMemoryModelDeviceScope="Atomics and barriers whose scope is the device.",
    Int8="Arithmetic on u8 and i8. Small enums, such as Ordering, also require it.",
    Int16="Arithmetic on u16 and i16.",
    Int64="Arithmetic on u64 and i64.",
    Float16="Arithmetic on half-precision floats.",
    Float64="Arithmetic on f64, which phones, Apple GPUs and some Intel GPUs lack.",
    Int64Atomics="Atomic operations on u64 and i64.",
    AtomicFloat32AddEXT="Atomic addition of f32.",
    AtomicFloat64AddEXT="Atomic addition of f64.",
    AtomicFloat32MinMaxEXT="Atomic minimum and maximum of f32.",
    StorageBuffer8BitAccess="u8 and i8 in a storage buffer.",
    StorageBuffer16BitAccess="16-bit types in a storage buffer.",
    UniformAndStorageBuffer8BitAccess="u8 and i8 in a uniform buffer.",
    UniformAndStorageBuffer16BitAccess="16-bit types in a uniform buffer.",
    StoragePushConstant8="u8 and i8 in push constants.",
    StoragePushConstant16="16-bit types in push constants.",
    StorageInputOutput16="16-bit types passed between stages.",
    VariablePointers="Selecting or comparing pointers into buffers and workgroup memory at run time.",
    VariablePointersStorageBuffer="Selecting or comparing pointers into a storage buffer at run time.",
    PhysicalStorageBufferAddresses="Buffers accessed through 64-bit addresses, with no descriptor.",
    RuntimeDescriptorArray="An array of descriptors whose length the host sets, as in bindless rendering.",
    ShaderNonUniform="Indexing an array of descriptors with a value that differs between invocations.",
    SampledImageArrayDynamicIndexing="Indexing an array of textures with a value that is not a constant.",
    SampledImageArrayNonUniformIndexing="Indexing an array of textures with a non-uniform value.",
    StorageBufferArrayDynamicIndexing="Indexing an array of storage buffers with a value that is not a constant.",
    StorageBufferArrayNonUniformIndexing="Indexing an array of storage buffers with a non-uniform value.",
    GroupNonUniform="Subgroups (warps, waves): their size, ids and barriers, and electing one invocation.",
    GroupNonUniformVote="Testing a predicate across all or any invocations of a subgroup.",
    GroupNonUniformArithmetic="Sums, products, minima and scans across a subgroup.",
    GroupNonUniformBallot="Ballots and broadcasts across a subgroup.",
    GroupNonUniformShuffle="Reading a value from any other invocation of the subgroup.",
    GroupNonUniformShuffleRelative="Reading a value from an invocation at a relative index in the subgroup.",
    GroupNonUniformClustered="Subgroup arithmetic within clusters of a fixed size.",
    GroupNonUniformQuad="Exchanging values within a 2×2 quad.",
    ImageQuery="Querying an image's size, mip levels or sample count.",
    ImageGatherExtended="Gathering texels at an offset that is not a constant.",
    Sampled1D="Sampling one-dimensional images.",
    Image1D="One-dimensional storage images.",
    SampledBuffer="Uniform texel buffers.",
    ImageBuffer="Storage texel buffers.",
    SampledCubeArray="Sampling arrays of cube maps.",
    ImageCubeArray="Arrays of cube maps as storage images.",
    StorageImageExtendedFormats="Storage images in the less common formats, such as rg16f and r8.",
    StorageImageReadWithoutFormat="Reading a storage image whose format the shader does not declare.",
    StorageImageWriteWithoutFormat="Writing a storage image whose format the shader does not declare.",
    SparseResidency="Querying whether the texels of a sparse image are resident.",
    MinLod="A lower bound on the mip level of a sample.",
    InputAttachment="Reading a previous subpass's output at the same pixel.",
    DerivativeControl="Selecting fine or coarse derivatives.",
    SampleRateShading="Running a fragment shader for each sample instead of each pixel.",
    DemoteToHelperInvocation="Discarding a fragment while keeping derivatives valid in its quad.",
    FragmentBarycentricKHR="A fragment's barycentric coordinates within its triangle.",
    FragmentShadingRateKHR="Variable-rate shading.",
    ClipDistance="Clipping against user-defined planes.",
    CullDistance="Culling primitives by user-defined distances.",
    DrawParameters="The base vertex, the base instance and the index of the draw.",
    MultiView="Drawing several views, such as two eyes, in one pass.",
    MultiViewport="Selecting a viewport in a shader.",
    ShaderLayer="Selecting the layer to draw to without a geometry shader.",
    ShaderViewportIndex="Selecting the viewport without a geometry shader.",
    Geometry="Geometry shaders, and the primitive id in a fragment shader.",
    Tessellation="Tessellation control and evaluation shaders.",
    MeshShadingEXT="Mesh and task shaders.",
    RayTracingKHR="The ray tracing pipeline: generation, hit and miss shaders.",
    RayQueryKHR="Tracing rays from inside any shader.",
    ShaderClockKHR="Reading the GPU's clock.",
    CooperativeMatrixKHR="Matrix products that a subgroup computes cooperatively, on tensor cores.",
    DotProduct="Dot products of integer vectors.",
)
COMMON_CAPABILITIES = tuple(_DESCRIPTIONS)


def describe_capability(name: str) -> str:
    """Return a one-line description, or an empty string for an uncommon capability."""
    return _DESCRIPTIONS.get(name, "")


def describe_host_requirement(capability: str) -> str:
    """Return a sentence such as "The host must enable shaderInt64." """
    requirement = get_capability_requirement(capability)
    if not requirement.enables:
        return "Vulkan does not allow it."
    if EnableCondition() in requirement.enables:
        return "Every Vulkan device supports it."
    condition, *_ = requirement.enables
    prefix = "The host must enable" if condition.feature or condition.extension else "The device must support"
    return f"{prefix} {requirement.format_alternatives()}."
