"""The built-in device profiles. Each lists only what its Vulkan version does not already guarantee."""

from rgpu_core.devices import baseline
from rgpu_core.devices.baseline import (
    create_bindless_limits,
    create_stage_limits,
    create_tessellation_limits,
    create_workgroup_limits,
)
from rgpu_core.devices.model import DeviceProfile


def _split_names(*texts: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for text in texts for name in text.split())


def _list_indexing_features(kinds: str, mode: str) -> str:
    return " ".join(f"shader{kind}Array{mode}Indexing" for kind in kinds.split())


_DESCRIPTORS = "UniformBuffer SampledImage StorageBuffer StorageImage"
_TEXEL_BUFFERS = "UniformTexelBuffer StorageTexelBuffer"
_WEBGPU_CORE = "fragmentStoresAndAtomics imageCubeArray sampleRateShading"
_COMMON = f"{_WEBGPU_CORE} {_list_indexing_features(_DESCRIPTORS, 'Dynamic')}"
_BINDLESS = (
    f"runtimeDescriptorArray {_list_indexing_features(_TEXEL_BUFFERS, 'Dynamic')} "
    f"{_list_indexing_features(f'{_DESCRIPTORS} {_TEXEL_BUFFERS}', 'NonUniform')}"
)
_NARROW_TYPES = "shaderInt8 shaderInt16 shaderFloat16 storageBuffer8BitAccess storageBuffer16BitAccess"
_VARIABLE_POINTERS = "variablePointers variablePointersStorageBuffer"
_DESKTOP_AND_APPLE = (
    f"{_NARROW_TYPES} {_VARIABLE_POINTERS} uniformAndStorageBuffer8BitAccess uniformAndStorageBuffer16BitAccess "
    "shaderInt64 tessellationShader shaderTessellationAndGeometryPointSize shaderClipDistance multiViewport "
    "shaderOutputLayer shaderOutputViewportIndex shaderDrawParameters shaderImageGatherExtended "
    "shaderStorageImageWriteWithoutFormat vertexPipelineStoresAndAtomics"
)
_SUBGROUPS = _split_names("VOTE ARITHMETIC BALLOT SHUFFLE SHUFFLE_RELATIVE QUAD", prefix="VK_SUBGROUP_FEATURE_")
_SIGNED_ZERO = _split_names("16 32", prefix="shaderSignedZeroInfNanPreserveFloat")

_ROADMAP_2022 = DeviceProfile(
    name="roadmap-2022",
    description="Khronos' Roadmap 2022: mid-range and better phones, laptops and desktops from 2022",
    api_version=(1, 3),
    features=_split_names(_COMMON, _BINDLESS, "scalarBlockLayout"),
    properties=_SUBGROUPS | _SIGNED_ZERO,
    subgroup_stages=_split_names("FRAGMENT"),
    limits={
        **create_workgroup_limits(256, 256, 256, 64),
        **create_stage_limits(Samplers=64, UniformBuffers=15, StorageBuffers=30, SampledImages=200, StorageImages=16),
        **create_bindless_limits(
            Samplers=500_000, StorageBuffers=500_000, SampledImages=500_000, StorageImages=500_000
        ),
        **create_bindless_limits(InputAttachments=7),
        "maxUniformBufferRange": 65536,
        "maxPerStageResources": 200,
        "maxFragmentCombinedOutputResources": 16,
        "maxColorAttachments": 7,
    },
)
_ROADMAP_2024_ADDITIONS = DeviceProfile(
    name="roadmap-2024",
    description="Khronos' Roadmap 2024: the same class of devices from 2024",
    api_version=(1, 3),
    features=_split_names(
        _NARROW_TYPES,
        "shaderImageGatherExtended shaderDrawParameters shaderQuadControl shaderSubgroupRotate shaderFloatControls2",
        "shaderExpectAssume shaderMaximalReconvergence shaderSubgroupUniformControlFlow",
    ),
    extensions=_split_names(
        "quad_control maximal_reconvergence subgroup_uniform_control_flow subgroup_rotate float_controls2",
        "expect_assume",
        prefix="VK_KHR_shader_",
    ),
    properties=_split_names("16 32", prefix="shaderRoundingModeRTEFloat"),
    limits={"maxBoundDescriptorSets": 7, "maxColorAttachments": 8},
)
_DESKTOP_ADDITIONS = DeviceProfile(
    name="desktop",
    description="Defined by rgpu-tui: NVIDIA Turing, AMD RDNA, Intel Xe and newer, on Windows and Linux",
    api_version=(1, 3),
    features=_split_names(_DESKTOP_AND_APPLE, "geometryShader shaderCullDistance"),
    extensions=_split_names("VK_EXT_shader_viewport_index_layer"),
    limits={
        **create_workgroup_limits(1024, 1024, 1024, 64),
        "maxComputeSharedMemorySize": 32768,
        "maxBoundDescriptorSets": 8,
        **create_stage_limits(InputAttachments=7),
        **create_tessellation_limits(128),
        "maxPerStageResources": 8_388_606,
        "maxStorageBufferRange": 1_073_741_820,
        "maxVertexInputAttributes": 29,
        "maxVertexOutputComponents": 128,
        "maxGeometryOutputComponents": 128,
        "maxFragmentInputComponents": 116,
        "maxFragmentOutputAttachments": 8,
        "maxFragmentCombinedOutputResources": 131_078,
        "maxColorAttachments": 8,
        "minTexelGatherOffset": 32,
        "maxTexelGatherOffset": 31,
    },
)
_ANDROID_2022 = DeviceProfile(
    name="android-baseline-2022",
    description="Google's Android Baseline 2022: most Android phones in use",
    api_version=(1, 1),
    features=_split_names(_COMMON, _VARIABLE_POINTERS, "shaderInt16 shaderDrawParameters"),
    extensions=_split_names("VK_KHR_storage_buffer_storage_class VK_KHR_variable_pointers"),
    limits={"maxFragmentCombinedOutputResources": 8},
)
_MOLTENVK = DeviceProfile(
    name="moltenvk",
    description="Apple silicon through MoltenVK with Vulkan 1.2 or newer",
    api_version=(1, 2),
    features=_split_names(
        _COMMON,
        _BINDLESS,
        _DESKTOP_AND_APPLE,
        "storagePushConstant8 storagePushConstant16 storageInputOutput16 scalarBlockLayout bufferDeviceAddress",
        "shaderStorageImageReadWithoutFormat shaderResourceMinLod shaderDemoteToHelperInvocation",
        "shaderInputAttachmentArrayDynamicIndexing shaderInputAttachmentArrayNonUniformIndexing",
        "shaderBufferFloat32Atomics shaderBufferFloat32AtomicAdd shaderSharedFloat32Atomics",
        "shaderSharedFloat32AtomicAdd fragmentShaderBarycentric fragmentShaderPixelInterlock",
        "fragmentShaderSampleInterlock shaderIntegerFunctions2",
    ),
    extensions=_split_names(
        "EXT_shader_atomic_float EXT_shader_demote_to_helper_invocation EXT_shader_stencil_export",
        "EXT_shader_viewport_index_layer EXT_fragment_shader_interlock EXT_post_depth_coverage",
        "KHR_fragment_shader_barycentric KHR_shader_non_semantic_info INTEL_shader_integer_functions2",
        prefix="VK_",
    ),
    properties=_SUBGROUPS | _SIGNED_ZERO,
    subgroup_stages=_split_names("FRAGMENT TESSELLATION_CONTROL"),
    limits={
        **create_workgroup_limits(1024, 1024, 1024, 1024),
        **create_stage_limits(UniformBuffers=31, StorageBuffers=31, SampledImages=128, StorageImages=8),
        "maxComputeSharedMemorySize": 32768,
        "maxPushConstantsSize": 4096,
        "maxBoundDescriptorSets": 8,
        "maxUniformBufferRange": 0xFFFFFFFF,
        "maxStorageBufferRange": 0xFFFFFFFF,
        **create_stage_limits(InputAttachments=128),
        **create_tessellation_limits(124),
        "maxTessellationControlTotalOutputComponents": 4088,
        "maxPerStageResources": 159,
        "maxVertexInputAttributes": 31,
        "maxVertexOutputComponents": 124,
        "maxFragmentInputComponents": 124,
        "maxFragmentOutputAttachments": 8,
        "maxFragmentCombinedOutputResources": 159,
        "maxColorAttachments": 8,
    },
)
# Not a Vulkan device, so no baseline applies. wgpu's translator accepts any SPIR-V version.
_WEBGPU = DeviceProfile(
    name="webgpu",
    description="WebGPU through wgpu, with the default limits and no optional feature",
    api_version=(1, 3),
    features=_split_names("vulkanMemoryModel", _WEBGPU_CORE),
    limits={
        **baseline.MINIMUM_LIMITS,
        **create_workgroup_limits(256, 256, 256, 64),
        **create_stage_limits(StorageBuffers=8),
        "maxFragmentOutputAttachments": 8,
        "maxColorAttachments": 8,
        # WebGPU has no such limits, so these are the sums of the limits that they would combine.
        "maxPerStageResources": 48,
        "maxFragmentCombinedOutputResources": 20,
        "maxPushConstantsSize": 0,
        "maxUniformBufferRange": 65536,
    },
    uses_wgpu=True,
)

_DEVICES = (
    baseline.merge_devices(_DESKTOP_ADDITIONS, _ROADMAP_2022),
    _ROADMAP_2022,
    baseline.merge_devices(_ROADMAP_2024_ADDITIONS, _ROADMAP_2022),
    _ANDROID_2022,
    _MOLTENVK,
    _WEBGPU,
)
BUILT_IN_DEVICES = frozendict({device.name: baseline.apply_baseline(device) for device in _DEVICES})

# Maps the names that Khronos and Google publish to the built-in names.
OFFICIAL_PROFILE_NAMES = frozendict(
    VP_KHR_roadmap_2022="roadmap-2022",
    VP_KHR_roadmap_2024="roadmap-2024",
    VP_ANDROID_baseline_2022="android-baseline-2022",
    VP_ANDROID_vulkan_profile_2022="android-baseline-2022",
)
