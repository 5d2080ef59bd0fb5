"""The rustc flags that we add to rust-gpu's, for dependencies and for the shader crate."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.compile.rust.support_crates import CAPABILITY_CRATE_NAME
from rgpu_core.toolchain.lockfile import Lockfile

# The first minor versions of rustc that accept an inline threshold of `never`, that deny `--cfg` for a built-in name,
# and whose parallel front end is tested.
_INLINE_THRESHOLD_SINCE, _CFG_LINT_SINCE, _THREADS_SINCE = 76, 82, 96
# Code for these packages is generated in the calling crate, so the linker loads less. Doing so would break the
# backend's intrinsics in libm and num-traits, and would drop the entry points of a crate that has any.
_INLINED_PACKAGES = ("core", "compiler_builtins", "glam", "spirv-std")
# Without this flag, rustc treats an entry point that is a leaf function as inlinable and generates no code for it.
_KEEP_ENTRY_POINTS_FLAG = "-Zcross-crate-inline-threshold=never"
# These packages are the critical path of a cold build.
_MULTITHREADED_PACKAGES = ("core", "glam")
_MAX_THREADS = 8
# The link stage prunes, optimizes and validates each variant.
_BASE_MODULE_OPTIONS = ("--spirv-metadata=full", "--preserve-bindings", "--no-spirv-opt", "--no-spirv-val")


def build_feature_flags(directory: BuildDirectory) -> list[str]:
    """The wrapper adds these flags, so cargo does not hash them and all feature sets share one `core`.

    Features that do not affect code generation are passed only as `--cfg`: the capability crate declares what the
    linker needs, and a device may have capabilities that the backend would reject.
    """
    features, compiler = directory.target_config.features, directory.compiler
    codegen_features = [name for name in features if name in compiler.release.codegen_capabilities]
    flags = [f'--cfg=target_feature="{name}"' for name in features if name not in codegen_features]
    if flags and compiler.toolchain.minor >= _CFG_LINT_SINCE:
        flags.append("-Aexplicit_builtin_cfgs_in_flags")
    if codegen_features:
        flags.append("-Ctarget-feature=" + ",".join(f"+{name}" for name in codegen_features))
    return flags


def list_package_flags(requests: Sequence[CompileRequest], lockfile: Lockfile) -> Iterator[tuple[str, str]]:
    """Yield pairs of a package name and a flag that applies only to that package."""
    toolchain = requests[0].compiler.toolchain
    if toolchain.minor >= _INLINE_THRESHOLD_SINCE:
        packages = {package for request in requests for package in lockfile.find_reachable_packages(request.crate)}
        edges = {(parent.name, child.name) for parent in packages for child in lockfile.get_dependencies(parent)}
        # Any transitive dependent of the `spirv` attribute may define entry points, because it can be re-exported.
        dependents = {"spirv-std-macros"}
        while new_names := {name for name, dependency in edges if dependency in dependents} - dependents:
            dependents |= new_names
        yield from ((name, _KEEP_ENTRY_POINTS_FLAG) for name in sorted(dependents.difference(_INLINED_PACKAGES)))
        yield from ((name, "-Zcross-crate-inline-threshold=always") for name in _INLINED_PACKAGES)
    if toolchain.minor >= _THREADS_SINCE:
        yield from (
            (name, f"-Zthreads={min(os.process_cpu_count() or 1, _MAX_THREADS)}") for name in _MULTITHREADED_PACKAGES
        )


def build_shader_flags(request: CompileRequest, capability_rlib: Path, backend_options: Sequence[str]) -> list[str]:
    options = request.variant.compile
    backend_arguments = [*_BASE_MODULE_OPTIONS, *backend_options, *options.extra_args]
    if options.panic_strategy != "silent-exit":
        backend_arguments.append(f"--abort-strategy={options.panic_strategy}")
    flags = ["--crate-type=dylib", "--emit=dep-info,link", f"-Cllvm-args={' '.join(backend_arguments)}"]
    flags += ["-Zunstable-options", f"--extern=force:{CAPABILITY_CRATE_NAME}={capability_rlib}"]
    flags += ["-Ztime-passes", "-Ztime-passes-format=json"]
    return [*flags, _KEEP_ENTRY_POINTS_FLAG] if request.compiler.toolchain.minor >= _INLINE_THRESHOLD_SINCE else flags
