"""Creates each pipeline of a JSON file in wgpu, and prints its error or null. wgpu can abort, so this is a process."""

import json
import re
import sys
from pathlib import Path

import wgpu

# The defaults in the WebGPU specification. wgpu would otherwise use the adapter's limits.
LIMITS = {
    "max-bind-groups": 4,
    "max-bindings-per-bind-group": 1000,
    "max-sampled-textures-per-shader-stage": 16,
    "max-samplers-per-shader-stage": 16,
    "max-storage-buffers-per-shader-stage": 8,
    "max-storage-textures-per-shader-stage": 4,
    "max-uniform-buffers-per-shader-stage": 12,
    "max-uniform-buffer-binding-size": 65536,
    "max-vertex-attributes": 16,
    "max-inter-stage-shader-variables": 16,
    "max-color-attachments": 8,
    "max-compute-workgroup-storage-size": 16384,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
}
device = wgpu.gpu.request_adapter_sync().request_device_sync(required_limits=LIMITS)


def convert_descriptor(value):
    """Convert the keys to snake case, and each `module` from a path to a shader module."""
    if isinstance(value, list):
        return list(map(convert_descriptor, value))
    if not isinstance(value, dict):
        return value
    descriptor_fields = {
        re.sub("[A-Z]", r"_\g<0>", key).lower(): convert_descriptor(item) for key, item in value.items()
    }
    if path := value.get("module"):
        code = Path(path).read_bytes()
        descriptor_fields["module"] = device.create_shader_module(code=code if path.endswith(".spv") else code.decode())
    return descriptor_fields


_, request_path, start = sys.argv
for descriptor in json.loads(Path(request_path).read_text(encoding="utf-8"))[int(start) :]:
    create_pipeline = device.create_compute_pipeline if "compute" in descriptor else device.create_render_pipeline
    message = None
    try:
        create_pipeline(layout="auto", **convert_descriptor(descriptor))
    except wgpu.GPUError as error:
        message = " ".join(str(error).split())
    print(json.dumps(message), flush=True)
