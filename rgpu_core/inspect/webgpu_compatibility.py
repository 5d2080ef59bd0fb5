"""Checks a module's interface against WebGPU's rules. `devices/wgpu.py` checks its code."""

import re
from collections import Counter
from collections.abc import Iterator

from rgpu_core.devices import requirements, wgpu
from rgpu_core.devices.model import DeviceProfile, Incompatibility
from rgpu_core.inspect.model import Binding, EntryPointInfo, ModuleInfo

_WORKGROUP_VARIABLE_ALIGNMENT = 16
# Each of these built-ins takes the slot of one user-defined fragment input.
_COUNTED_BUILT_INS = ("FrontFacing", "SampleId", "SampleMask")
_VARIABLE_TYPE_PATTERN = re.compile(r"(vec\d<)?[fiu]\d+>?")
_VARIABLE_TYPE_HINT = "use scalars and vectors, such as `Vec3` for a `Vec3A` and four `Vec4` for a `Mat4`"


def find_webgpu_incompatibilities(info: ModuleInfo, device: DeviceProfile) -> Iterator[Incompatibility]:
    subjects = [name for name in info.capabilities if name not in wgpu.CAPABILITIES]
    subjects += [name for name in info.extensions if name not in wgpu.EXTENSIONS]
    # The block layout options are irrelevant, because every buffer's layout is checked against WGSL's rules.
    features = {name: requirements.get_feature_requirement(name) for name in info.code_features if "Layout" not in name}
    subjects += [name for name, requirement in features.items() if not requirement.is_satisfied_by(device)]
    yield from (Incompatibility(format_reason(name), subject=name) for name in subjects)
    for entry_point in info.entry_points:
        names = [*_find_unsupported_stage_features(entry_point)]
        names += [*_find_unsupported_binding_features(binding) for binding in entry_point.bindings]
        yield from (Incompatibility(format_reason(name), entry_point=entry_point.name) for name in names)
        for variable in (*entry_point.inputs, *entry_point.outputs):
            if variable.location is not None and not _VARIABLE_TYPE_PATTERN.fullmatch(variable.type):
                message = format_reason(
                    f"a struct, array or matrix as an input or output, at location {variable.location}"
                )
                yield Incompatibility(message, entry_point=entry_point.name, hint=_VARIABLE_TYPE_HINT)
    yield from (Incompatibility(format_reason(description)) for description in info.wgpu_obstacles)


def format_reason(description: str) -> str:
    return f"WebGPU does not support {description}"


def measure_webgpu_usage(entry_point: EntryPointInfo) -> Counter[str]:
    """Return the usages that WebGPU counts differently from Vulkan."""
    alignment = _WORKGROUP_VARIABLE_ALIGNMENT
    sizes = (-(-variable.bytes // alignment) * alignment for variable in entry_point.workgroup_variables)
    usage = Counter(maxComputeSharedMemorySize=sum(sizes))
    if entry_point.execution_model == "Fragment":
        inputs = [
            item for item in entry_point.inputs if item.location is not None or item.built_in in _COUNTED_BUILT_INS
        ]
        usage["maxFragmentInputComponents"] = 4 * len(inputs)
    return usage


def _find_unsupported_stage_features(entry_point: EntryPointInfo) -> Iterator[str]:
    if entry_point.execution_model not in wgpu.STAGES:
        yield f"{entry_point.execution_model} shaders"
    has_position = any(output.built_in == "Position" for output in entry_point.outputs)
    if entry_point.execution_model == "Vertex" and not has_position:
        yield "vertex shaders without a position"
    for mode in entry_point.execution_modes if entry_point.execution_model in wgpu.STAGES else ():
        if mode.name not in wgpu.EXECUTION_MODES:
            yield f"the execution mode {mode.name}"
    for variables in (entry_point.inputs, entry_point.outputs):
        locations = [variable.location for variable in variables if variable.location is not None]
        if len(set(locations)) < len(locations):
            yield "inputs or outputs that share a location"
    slots = Counter(binding.slot for binding in entry_point.bindings if binding.used)
    if slots.total() > len(slots):
        yield "variables that share a binding"


def _find_unsupported_binding_features(binding: Binding) -> Iterator[str]:
    if binding.descriptor_type not in wgpu.DESCRIPTOR_TYPES:
        yield f"{binding.descriptor_type} descriptors"
    if binding.count != 1:
        yield "arrays of descriptors"
    if binding.descriptor_type == "STORAGE_BUFFER" and binding.access == "write":
        yield "write-only buffers"
    if not binding.used:
        return
    if binding.binding >= wgpu.MAX_BINDINGS:
        yield f"binding numbers of {wgpu.MAX_BINDINGS} or higher"
    if binding.descriptor_type == "STORAGE_IMAGE" and binding.image_format:
        if binding.type.startswith("ImageCube"):
            yield "cube maps as storage images"
        elif binding.image_format not in wgpu.STORAGE_FORMATS:
            yield f"storage images of the format {binding.image_format}"
        elif binding.access == "read-write" and binding.image_format not in wgpu.READ_WRITE_FORMATS:
            yield f"read-write storage images of the format {binding.image_format}"
