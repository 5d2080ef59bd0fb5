"""The public API of rgpu-tui. Each name is imported on first use."""

lazy from rgpu_core.api import Workbench
lazy from rgpu_core.base.context import read_context
lazy from rgpu_core.base.diagnostics import CommandFix, Diagnostic, Fix, Location, SettingFix, SourceFix
lazy from rgpu_core.base.errors import (
    BuildError,
    CancelledError,
    ConsentError,
    Failure,
    InputError,
    NotReadyError,
    RgpuError,
    suggest_name,
)
lazy from rgpu_core.base.inputs import InputSet
lazy from rgpu_core.base.job import Installation, Job
lazy from rgpu_core.base.os_errors import convert_os_error
lazy from rgpu_core.base.programs import resolve_command
lazy from rgpu_core.base.records import load_record, save_record
lazy from rgpu_core.base.source_edits import apply_source_fix
lazy from rgpu_core.build.drafts import CapabilityMode, DraftEditor, list_missing_capabilities, list_setting_fixes
lazy from rgpu_core.build.module_files import (
    Inspection,
    check_device_compatibility,
    create_file_snapshot,
    inspect_file,
    link_file,
    read_source_map,
)
lazy from rgpu_core.build.results import BuildResult, VariantBuild
lazy from rgpu_core.build.run import RunOptions, RunResult
lazy from rgpu_core.build.shader_tests import ShaderTest, ShaderTestOptions, ShaderTestReport
lazy from rgpu_core.build.size_analysis import measure_total_sizes
lazy from rgpu_core.build.statistics import (
    compare_statistics,
    get_variant_gpus,
    measure_statistics,
    require_available_drivers,
)
lazy from rgpu_core.build.verify import verify_files
lazy from rgpu_core.cache.gc import CACHE_KINDS, CacheUsage, list_cache, prune_cache
lazy from rgpu_core.demo.file_creation import require_empty_directory
lazy from rgpu_core.demo.scaffold import TEMPLATE_KINDS, TemplateKind, create_project
lazy from rgpu_core.demo.workspace import write_demo
lazy from rgpu_core.devices.built_in import BUILT_IN_DEVICES
lazy from rgpu_core.devices.capability_descriptions import (
    COMMON_CAPABILITIES,
    describe_capability,
    describe_host_requirement,
)
lazy from rgpu_core.devices.gpu_models import GPU_NAMES, LOCAL_GPU
lazy from rgpu_core.devices.loading import LOCAL_DEVICE
lazy from rgpu_core.devices.model import DeviceCompatibility, DeviceProfile
lazy from rgpu_core.devices.requirements import get_capability_requirement
lazy from rgpu_core.gpu.configuration import DEFAULT_SIZE as DEFAULT_IMAGE_SIZE
lazy from rgpu_core.gpu.configuration import (
    MAX_FRAMES,
    MAX_IMAGE_SIDE,
    RunConfiguration,
    override_input,
    read_run_configurations,
)
lazy from rgpu_core.gpu.configuration_editing import save_run_configuration
lazy from rgpu_core.gpu.devices import find_device
lazy from rgpu_core.gpu.frame_fields import FrameParameters
lazy from rgpu_core.gpu.images import ImageDifference, RgbaImage, compare_images, write_png
lazy from rgpu_core.gpu.lavapipe import get_lavapipe_environment
lazy from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, VulkanDevice
lazy from rgpu_core.gpu.run_model import FrameResult, InputDescription, RunDescription, RunModule
lazy from rgpu_core.gpu.session import RunSession
lazy from rgpu_core.gpu.shaders import create_default_configuration, list_shaders
lazy from rgpu_core.gpu.statistics.comparison import StatisticsChange, pair_statistics
lazy from rgpu_core.gpu.statistics.model import EntryPointStatistics
lazy from rgpu_core.gpu.values import BufferValue
lazy from rgpu_core.gpu.verification import (
    DEFAULT_ELEMENT_COUNT,
    EntryPointComparison,
    ModuleRun,
    Verification,
    VerifyOptions,
)
lazy from rgpu_core.inspect.call_tree import CALL_TREE_NOTE, CallNode, list_callers, measure_call_tree, walk_call_tree
lazy from rgpu_core.inspect.compatibility import evaluate_compatibility
lazy from rgpu_core.inspect.diff import InterfaceChange, ModuleDiff, SizeChange, compute_diff
lazy from rgpu_core.inspect.disassembly import Disassembly, DisassemblyLine
lazy from rgpu_core.inspect.model import Binding, EntryPointInfo, InterfaceVariable, ModuleInfo, TypeLayout
lazy from rgpu_core.inspect.reflect import reflect_module
lazy from rgpu_core.inspect.sizes import SIZE_VIEWS, SizeReport, SizeRow, measure_sizes, select_largest_rows
lazy from rgpu_core.link.instrument.records import ShaderPanic, ShaderPrint
lazy from rgpu_core.link.model import CapabilityUse
lazy from rgpu_core.output.model import BuiltModule
lazy from rgpu_core.settings.model import POLYFILLS, Setting, Variant
lazy from rgpu_core.settings.schema import SETTING_KEYS, Overrides
lazy from rgpu_core.settings.values import parse_file_name
lazy from rgpu_core.settings.variant_editing import copy_variant, delete_variant, rename_variant, save_variant
lazy from rgpu_core.spirv import targets
lazy from rgpu_core.spirv.grammar import CAPABILITIES
lazy from rgpu_core.spirv.targets import TARGETS, VULKAN_TARGETS, Target
lazy from rgpu_core.toolchain.doctor.model import DoctorCheck, DoctorFix, create_doctor_fix
lazy from rgpu_core.toolchain.model import ToolchainCompatibility
lazy from rgpu_core.toolchain.status import ToolchainStatus
lazy from rgpu_core.version import __version__
lazy from rgpu_core.workspace.languages import suggest_rule_settings
lazy from rgpu_core.workspace.model import Crate, ForeignSource, SourceEntryPoint, Workspace

__all__ = [
    "BUILT_IN_DEVICES",
    "CACHE_KINDS",
    "CALL_TREE_NOTE",
    "CAPABILITIES",
    "COMMON_CAPABILITIES",
    "DEFAULT_ELEMENT_COUNT",
    "DEFAULT_IMAGE_SIZE",
    "DEFAULT_TIMEOUT_SECONDS",
    "GPU_NAMES",
    "LOCAL_DEVICE",
    "LOCAL_GPU",
    "MAX_FRAMES",
    "MAX_IMAGE_SIDE",
    "POLYFILLS",
    "SETTING_KEYS",
    "SIZE_VIEWS",
    "TARGETS",
    "TEMPLATE_KINDS",
    "VULKAN_TARGETS",
    "Binding",
    "BufferValue",
    "BuildError",
    "BuildResult",
    "BuiltModule",
    "CacheUsage",
    "CallNode",
    "CancelledError",
    "CapabilityMode",
    "CapabilityUse",
    "CommandFix",
    "ConsentError",
    "Crate",
    "DeviceCompatibility",
    "DeviceProfile",
    "Diagnostic",
    "Disassembly",
    "DisassemblyLine",
    "DoctorCheck",
    "DoctorFix",
    "DraftEditor",
    "EntryPointComparison",
    "EntryPointInfo",
    "EntryPointStatistics",
    "Failure",
    "Fix",
    "ForeignSource",
    "FrameParameters",
    "FrameResult",
    "ImageDifference",
    "InputDescription",
    "InputError",
    "InputSet",
    "Inspection",
    "Installation",
    "InterfaceChange",
    "InterfaceVariable",
    "Job",
    "Location",
    "ModuleDiff",
    "ModuleInfo",
    "ModuleRun",
    "NotReadyError",
    "Overrides",
    "RgbaImage",
    "RgpuError",
    "RunConfiguration",
    "RunDescription",
    "RunModule",
    "RunOptions",
    "RunResult",
    "RunSession",
    "Setting",
    "SettingFix",
    "ShaderPanic",
    "ShaderPrint",
    "ShaderTest",
    "ShaderTestOptions",
    "ShaderTestReport",
    "SizeChange",
    "SizeReport",
    "SizeRow",
    "SourceEntryPoint",
    "SourceFix",
    "StatisticsChange",
    "Target",
    "TemplateKind",
    "ToolchainCompatibility",
    "ToolchainStatus",
    "TypeLayout",
    "Variant",
    "VariantBuild",
    "Verification",
    "VerifyOptions",
    "VulkanDevice",
    "Workbench",
    "Workspace",
    "__version__",
    "apply_source_fix",
    "check_device_compatibility",
    "compare_images",
    "compare_statistics",
    "compute_diff",
    "convert_os_error",
    "copy_variant",
    "create_default_configuration",
    "create_doctor_fix",
    "create_file_snapshot",
    "create_project",
    "delete_variant",
    "describe_capability",
    "describe_host_requirement",
    "evaluate_compatibility",
    "find_device",
    "get_capability_requirement",
    "get_lavapipe_environment",
    "get_variant_gpus",
    "inspect_file",
    "link_file",
    "list_cache",
    "list_callers",
    "list_missing_capabilities",
    "list_setting_fixes",
    "list_shaders",
    "load_record",
    "measure_call_tree",
    "measure_sizes",
    "measure_statistics",
    "measure_total_sizes",
    "override_input",
    "pair_statistics",
    "parse_file_name",
    "prune_cache",
    "read_context",
    "read_run_configurations",
    "read_source_map",
    "reflect_module",
    "rename_variant",
    "require_available_drivers",
    "require_empty_directory",
    "resolve_command",
    "save_record",
    "save_run_configuration",
    "save_variant",
    "select_largest_rows",
    "suggest_name",
    "suggest_rule_settings",
    "targets",
    "verify_files",
    "walk_call_tree",
    "write_demo",
    "write_png",
]  # fmt: skip
