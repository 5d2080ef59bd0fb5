"""Creates real pipelines from modules in wgpu, on lavapipe, and in Dawn, whose WGSL compiler is Chrome's Tint."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from rgpu_core.base.job import Job
from rgpu_core.devices.built_in import BUILT_IN_DEVICES
from rgpu_core.inspect.compatibility import evaluate_compatibility
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.module import Module
from rgpu_core.toolchain.naga import ensure_naga
from tests.support import skip_or_fail

DIRECTORY = Path(__file__).parent
DAWN_PREFIX = Path(os.environ.get("RGPU_TESTS_DAWN", Path.home() / ".cache/rgpu-tui-dawn"))
TIMEOUT_SECONDS = 300
WEBGPU_OPTIONS = {"auto": True, "lower_for_webgpu": True, "polyfills": frozenset({"int8", "int16", "int64"})}
DEPTH_STATE = {"format": "depth32float", "depthWriteEnabled": True, "depthCompare": "less"}
# Formats of one byte, so that the limit on bytes per sample, which depends on the host, is never reached.
TARGET_FORMATS = {"f32": "r8unorm", "u32": "r8uint", "i32": "r8sint"}
VERTEX_FORMATS = {"f32": "float32", "u32": "uint32", "i32": "sint32"}


def get_scalar_name(variable):
    return next(iter(re.findall("[ui]32", variable.type)), "f32")


def generate_vertex_shader(fragment_inputs):
    """Return WGSL whose outputs match `fragment_inputs`."""
    members = ["@builtin(position) position: vec4f"]
    for variable in fragment_inputs:
        kind = (
            "flat"
            if "Flat" in variable.decorations
            else "linear"
            if "NoPerspective" in variable.decorations
            else "perspective"
        )
        sampling = "".join(f", {name.lower()}" for name in variable.decorations if name in ("Centroid", "Sample"))
        sampling = sampling or ("" if kind == "flat" else ", center")
        members.append(
            f"@location({variable.location}) @interpolate({kind}{sampling}) v{len(members)}: {variable.type}"
        )
    return f"struct Output {{ {', '.join(members)} }} @vertex fn main() -> Output {{ return Output(); }}"


def create_descriptor(entry_point, path):
    """Return a pipeline descriptor, in the JavaScript API's names, for the only entry point of the module in `path`."""
    inputs, outputs = (
        [variable for variable in variables if variable.location is not None]
        for variables in (entry_point.inputs, entry_point.outputs)
    )
    stage = {"module": str(path)}
    if entry_point.execution_model == "Vertex":
        attributes = [
            {"format": VERTEX_FORMATS[get_scalar_name(variable)], "offset": 0, "shaderLocation": variable.location}
            for variable in inputs
        ]
        buffers = [{"arrayStride": 16, "stepMode": "vertex", "attributes": attributes}] if attributes else []
        return {"vertex": stage | {"buffers": buffers}, "depthStencil": DEPTH_STATE}
    if entry_point.execution_model != "Fragment":
        return {"compute": stage}
    vertex_path = path.with_suffix(".vertex.wgsl")
    vertex_path.write_text(generate_vertex_shader(inputs), encoding="utf-8")
    formats = {variable.location: TARGET_FORMATS[get_scalar_name(variable)] for variable in outputs}
    targets = [{"format": formats[location]} for location in sorted(formats)]
    return {
        "vertex": {"module": str(vertex_path)},
        "fragment": stage | {"targets": targets},
        "depthStencil": DEPTH_STATE,
    }


def create_pipelines(command, descriptors, request_path, env):
    """Return the error of each descriptor, or None. The process is restarted after a pipeline that aborts it."""
    request_path.write_text(json.dumps(list(descriptors.values())), encoding="utf-8")
    errors = []
    while len(errors) < len(descriptors):
        arguments = [*command, request_path, str(len(errors))]
        result = subprocess.run(
            arguments, env=os.environ | env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        assert result.returncode <= 0, result.stderr
        errors += map(json.loads, result.stdout.splitlines())
        errors += [f"aborted: {result.stderr}"] if result.returncode else []
    return dict(zip(descriptors, errors, strict=True))


def find_rejections(modules, directory, lavapipe):
    """Map the name of each module that wgpu or Tint rejects to the error. `modules` has SPIR-V and optional WGSL.

    Without WGSL, wgpu gets the SPIR-V, and Tint gets naga's translation, as it does from wgpu in a browser.
    """
    dawn_directory = DAWN_PREFIX / "node_modules/webgpu"
    if not (dawn_directory.is_dir() and shutil.which("node")):
        skip_or_fail(f"requires Node.js, and npm's `webgpu` in {DAWN_PREFIX}: see .ci/run")
    naga_path, rejections, wgpu_descriptors, dawn_descriptors = ensure_naga(Job(consent=True)), {}, {}, {}
    for number, (name, (data, wgsl)) in enumerate(modules.items()):
        (entry_point,) = reflect_module(Module.from_bytes(data, name)).entry_points
        spirv_path, wgsl_path = directory / f"{number}.spv", directory / f"{number}.wgsl"
        spirv_path.write_bytes(data)
        wgpu_descriptors[name] = create_descriptor(entry_point, wgsl_path if wgsl else spirv_path)
        if wgsl:
            wgsl_path.write_text(wgsl, encoding="utf-8")
        elif (result := subprocess.run([naga_path, spirv_path, wgsl_path], capture_output=True, text=True)).returncode:
            rejections[name] = f"naga: {result.stderr}"
            continue
        dawn_descriptors[name] = create_descriptor(entry_point, wgsl_path)
    request_path = directory / "request.json"
    command = ["node", DIRECTORY / "create_dawn_pipelines.mjs", dawn_directory]
    errors = create_pipelines(command, dawn_descriptors, request_path, {})
    rejections |= {name: f"Tint: {error}" for name, error in errors.items() if error}
    # wgpu has no limit on a shader's private memory, and lavapipe takes minutes to compile a very large array.
    descriptors = {name: descriptor for name, descriptor in wgpu_descriptors.items() if name not in rejections}
    command = [sys.executable, DIRECTORY / "create_wgpu_pipelines.py"]
    errors = create_pipelines(command, descriptors, request_path, lavapipe.env)
    return rejections | {name: f"wgpu: {error}" for name, error in errors.items() if error}


def find_reasons(data, target=None):
    """Return the reasons for which the `webgpu` profile rejects the module `data`."""
    info = reflect_module(Module.from_bytes(data, "test.spv"), target=target)
    return evaluate_compatibility(info, BUILT_IN_DEVICES["webgpu"]).reasons
