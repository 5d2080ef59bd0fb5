"""The table of known rust-gpu releases."""

from msgspec.structs import replace

from rgpu_core.toolchain.model import DependencyPin, Release

_COMMON_TARGET_ENVS = (
    *(f"spv1.{minor}" for minor in range(6)),
    *(f"vulkan1.{minor}" for minor in range(3)),
    *(f"opengl4.{minor}" for minor in (0, 1, 2, 3, 5)),
)
_CODEGEN_CAPABILITIES = ("InputAttachment", "ShaderNonUniform", "VariablePointers")

_V0_9 = Release(
    version="0.9.0",
    nightly="nightly-2023-05-27",
    rustc_minor=71,
    rustc_commit="1a5f8bce74ee432f7cc3aa131bc3d6920e06de10",
    components=("rust-src", "rustc-dev", "llvm-tools-preview"),
    rustflags=(
        "-Zbinary-dep-depinfo",
        "-Csymbol-mangling-version=v0",
        "-Zcrate-attr=feature(register_tool)",
        "-Zcrate-attr=register_tool(rust_gpu)",
        "-Coverflow-checks=off",
        "-Cdebug-assertions=off",
        "-Zinline-mir=off",
    ),
    cargo_args=("-Zbuild-std=core", "-Zbuild-std-features=compiler-builtins-mem"),
    data_layout="e-m:e-p:32:32:32-i64:64-n8:16:32:64",
    target_envs=(*_COMMON_TARGET_ENVS, "vulkan1.1spv1.4", "webgpu0"),
    codegen_capabilities=(
        *_CODEGEN_CAPABILITIES,
        *("Int8", "Int16", "Int64", "Float64", "IntegerFunctions2INTEL", "ext:SPV_INTEL_shader_integer_functions2"),
    ),
    spirv_tools="2022.4",
    pins=(DependencyPin("libm", "0.2.5", "0.2.11", is_strict=True),),
    glam_requirements=(">=0.22, <=0.24",),
    enables_host_std=False,
)
_V0_10_ALPHA = replace(
    _V0_9,
    version="0.10.0-alpha.1",
    nightly="nightly-2026-04-11",
    rustc_minor=96,
    rustc_commit="02c7f9bec0fd583160f8bcccb830216023b07bee",
    components=("rust-src", "rustc-dev", "llvm-tools"),
    rustflags=(*_V0_9.rustflags, "-Zmir-enable-passes=-GVN", "-Zshare-generics=off"),
    target_envs=(*_COMMON_TARGET_ENVS, "spv1.6", "vulkan1.1-spv1.4", "vulkan1.3", "vulkan1.4", "naga-wgsl"),
    codegen_capabilities=_CODEGEN_CAPABILITIES,
    spirv_tools="2025.3",
    pins=(
        DependencyPin("glam", "0.30.8", "0.32.1", is_strict=True),
        DependencyPin("libm", "0.2.5", "0.2.16", is_strict=False),
    ),
    glam_requirements=(">=0.30.8",),
    enables_host_std=True,
)
_V0_10 = replace(
    _V0_10_ALPHA,
    version="0.10.0",
    nightly="nightly-2026-07-03",
    rustc_minor=98,
    rustc_commit="c397dae808f70caebab1fc4e11b3edf7e59f58c7",
    codegen_capabilities=(),
    pins=(),
    glam_requirements=("0.33.0", "0.32.0", "0.31.0", "0.30.8"),
    builds_on_stable=False,
)
_V0_11 = replace(
    _V0_10,
    version="0.11.0",
    nightly="nightly-2026-08-15",
    rustc_minor=99,
    rustc_commit="d453bdd8f092d099bc336f0bda4163f809ad18e0",
    data_layout="e-m:e-p:32:32:32-i64:64-i128:128-n8:16:32:64",
    glam_requirements=("0.34.1", *_V0_10.glam_requirements),
    builds_on_stable=True,
)

# Oldest first.
RELEASES = frozendict({release.version: release for release in (_V0_9, _V0_10_ALPHA, _V0_10, _V0_11)})
LATEST_RELEASE = _V0_11
