"""Builds two small crates that every compile needs: the rustc wrapper and the capability crate."""

import functools
import re
from pathlib import Path

from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.base.processes import ProcessResult
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.toolchain.cargo_failure import create_cargo_error
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.model import Compiler, Toolchain
from rgpu_core.toolchain.platforms import get_executable_name
from rgpu_core.toolchain.target_spec import prepare_target_arguments
lazy from rgpu_core.spirv.grammar import INSTRUCTIONS, OPERAND_KINDS

_WRAPPER_SOURCE = Path(__file__).with_name("rustc_wrapper.rs")
CAPABILITY_CRATE_NAME = "rgpu_capabilities"
_PROBE_FLAGS = ("--crate-type=dylib", "--out-dir=probe", "-Cllvm-args=--no-spirv-opt --no-spirv-val")


@functools.cache
def compute_wrapper_key() -> str:
    return compute_digest(_WRAPPER_SOURCE.read_bytes())


def ensure_rustc_wrapper(toolchain: Toolchain, job: Job) -> Path:
    name = get_executable_name("rustc-wrapper")

    def build_wrapper(directory: Path) -> None:
        command = (toolchain.rustc, _WRAPPER_SOURCE, "--edition=2021", "-Cstrip=symbols", "-o", directory / name)
        result = job.run(command, cwd=directory, env=build_cargo_environment(toolchain, job.context))
        if not result.ok:
            raise create_cargo_error(f"{toolchain.name} cannot build a program for the host", result)

    entry = CacheStore(job.context).get_entry(CacheKind.COMPILER_SUPPORT, compute_wrapper_key(), toolchain.host)
    return entry.ensure_directory("the rustc wrapper", build_wrapper, job) / name


def ensure_capability_crate(compiler: Compiler, target: str, job: Job) -> tuple[Path, frozenset[str]]:
    """Build an empty crate that declares every capability and extension that rust-gpu's linker checks for.

    The linker merges the declarations of all crates, so it accepts any shader, and `cfg` in user code is unaffected.
    Return the path of the rlib and the declared names.
    """

    def build_crate(directory: Path) -> None:
        source_path = directory / f"{CAPABILITY_CRATE_NAME}.rs"
        source_path.write_text("#![feature(no_core)]\n#![no_core]\n")
        features = _list_checked_features()
        command = [str(compiler.toolchain.rustc), source_path.name, "-Zunstable-options", *compiler.rustflags]
        command += prepare_target_arguments(compiler, target, job.context)[-2:]
        environment = build_cargo_environment(compiler.toolchain, job.context)

        def run_rustc(*flags: str) -> ProcessResult:
            feature_flag = "-Ctarget-feature=" + ",".join(f"+{feature}" for feature in features)
            return job.run([*command, feature_flag, *flags], cwd=directory, env=environment)

        # The probe links, because the linker may support fewer capabilities than the code generator.
        while (rejected_name := _parse_unsupported_capability(run_rustc(*_PROBE_FLAGS).stderr_text)) in features:
            features.remove(rejected_name)
        result = run_rustc("--crate-type=rlib")
        if not result.ok:
            raise create_cargo_error(f"rust-gpu {compiler.source} cannot compile for {target}", result)
        (directory / "features").write_text(" ".join(feature.removeprefix("ext:") for feature in features))

    entry = CacheStore(job.context).get_entry(CacheKind.COMPILER_SUPPORT, compiler.key, target)
    directory = entry.ensure_directory("the capability crate", build_crate, job)
    return directory / f"lib{CAPABILITY_CRATE_NAME}.rlib", frozenset((directory / "features").read_text().split())


def _parse_unsupported_capability(stderr: str) -> str:
    """A backend rejects capabilities that are newer than its grammar, and reports one for each run."""
    if linker_error := re.search(r"unsupported Capability value (\d+)", stderr):
        return OPERAND_KINDS["Capability"][int(linker_error[1])].name
    codegen_error = re.search(r"Invalid Capability: `(\w+)`", stderr)
    return codegen_error[1] if codegen_error else ""


def _list_checked_features() -> list[str]:
    """The linker checks only scalar widths, opcodes, image formats and storage classes."""
    entries = [*INSTRUCTIONS.values(), *OPERAND_KINDS["ImageFormat"].values(), *OPERAND_KINDS["StorageClass"].values()]
    # IntegerFunctions2INTEL is the only shader capability of these two vendors.
    names = {name for entry in entries for name in entry.capabilities if not name.endswith(("INTEL", "ALTERA"))}
    names |= {"IntegerFunctions2INTEL", "Int8", "Int16", "Int64", "Float16", "Float64", "ShaderNonUniform"}
    names |= {f"ext:{name}" for entry in entries for name in entry.extensions} | {"ext:SPV_KHR_non_semantic_info"}
    return sorted(names - {"Shader", "VulkanMemoryModel"})
