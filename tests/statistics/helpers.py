"""Shaders and fixtures for the tests of driver statistics."""

import os
from pathlib import Path

import pytest

from tests.support import skip_or_fail, write_files

_BUFFER = "layout(local_size_x = 64) in;\nlayout(binding = 0) buffer Data { float values[]; };\n"
SMALL_KERNEL = _BUFFER + "void main() { values[gl_GlobalInvocationID.x] *= 3.0; }\n"
MANIFEST = """\
[workspace]

[package]
name = "kernels"
version = "0.1.0"
edition = "2024"

[package.metadata.rgpu]
rules = ["glsl"]
sources = ["shaders/*"]
"""


def create_pressure_kernel(value_count):
    """Return a kernel in which `value_count` floats are live across a loop, so that each needs a register."""
    indices = range(value_count)
    loads = "".join(f"float v{index} = values[start + {index}u];\n" for index in indices)
    steps = "".join(f"v{index} *= v{(index + 1) % value_count};\n" for index in indices)
    stores = "".join(f"values[start + {index}u] = v{index};\n" for index in indices)
    loop = f"for (uint step = 0u; step < uint(values.length()); step++) {{\n{steps}}}\n"
    return f"{_BUFFER}void main() {{\nuint start = gl_GlobalInvocationID.x * {value_count}u;\n{loads}{loop}{stores}}}\n"


def write_glsl_crate(root, settings="", **kernels):
    files = {"Cargo.toml": MANIFEST + settings, "src/lib.rs": "\n"}
    return write_files(
        root, files | {f"shaders/{name}.comp": f"#version 460\n{text}" for name, text in kernels.items()}
    )


@pytest.fixture
def mesa(monkeypatch):
    """The prefix in RGPU_MESA, by default the one that scripts/toolchain/unpack-mesa creates."""
    prefix = Path(os.environ.get("RGPU_MESA") or Path.home() / ".cache/mesa-drm-shim")
    if not prefix.is_dir():
        skip_or_fail("requires Mesa's drivers and shims: run scripts/toolchain/unpack-mesa, or set RGPU_MESA")
    monkeypatch.setenv("RGPU_MESA", str(prefix))
    return prefix


@pytest.fixture
def mesa_without_drivers(tmp_path, monkeypatch):
    (tmp_path / "mesa/share/vulkan/icd.d").mkdir(parents=True)
    monkeypatch.setenv("RGPU_MESA", str(tmp_path / "mesa"))
    return tmp_path / "mesa"
