"""Runs rgpu-tui and cargo-gpu for comparison, each on a separate copy of a workspace."""

import functools
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness import COMMAND, REPOSITORY, RUST_GPU_VERSION, TOOLCHAIN, Sample, time_process
from rgpu_core import Job, Workbench
from rgpu_core.toolchain.model import SpirvTools
from rgpu_core.toolchain.spirv_tools import ensure_spirv_tools

PEER_HOME = Path(os.environ.get("PEER_HOME", Path.home() / f".cache/cargo-gpu-benchmark-{RUST_GPU_VERSION}"))
PEER_BACKEND = PEER_HOME / "librustc_codegen_spirv.so"
_PEER = REPOSITORY / "scripts/toolchain/cargo-gpu"
_PEER_ENV = {"PEER_HOME": str(PEER_HOME), "BACKEND": str(PEER_BACKEND)}


@functools.cache
def install_compiler() -> tuple[Path, SpirvTools]:
    job = Job(consent=True)
    compiler = Workbench(toolchain=TOOLCHAIN).install_release(RUST_GPU_VERSION, job)
    return compiler.backend, ensure_spirv_tools(job, compiler)


def unpack_published_crate(name: str, version: str, directory: Path) -> Path:
    subprocess.run(["cargo", "info", "--quiet", f"{name}@{version}"], cwd=directory, check=True, capture_output=True)
    registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"), "registry/cache")
    with tarfile.open(next(registry.glob(f"*/{name}-{version}.crate"))) as archive:
        archive.extractall(directory, filter="data")
    return directory / f"{name}-{version}"


def build_peer_backend(directory: Path) -> Sample:
    """Build the backend with its default features, as cargo-gpu does, so that it includes SPIRV-Tools."""
    source = unpack_published_crate("rustc_codegen_spirv", RUST_GPU_VERSION, directory)
    env = {"RUSTC_BOOTSTRAP": "1", "RUSTGPU_SKIP_TOOLCHAIN_CHECK": "1"}
    sample = time_process(["cargo", f"+{TOOLCHAIN}", "build", "--release", "--locked"], source, env)
    PEER_HOME.mkdir(parents=True, exist_ok=True)
    shutil.move(source / "target/release" / PEER_BACKEND.name, PEER_BACKEND)
    return sample


class ToolUnderTest:
    def __init__(self, root: Path, program: list[str | Path], env: Mapping[str, str]) -> None:
        self.root = root
        self.output = root.with_name(f"{root.name}-output")
        self.command = [*program, "--output-dir", self.output]
        self.env = dict(env)

    def build(self, *flags: str) -> Sample:
        return time_process([*self.command, *flags], self.root, self.env)

    def replace_text(self, file: str, old: str, new: str) -> None:
        text = (self.root / file).read_text(encoding="utf-8")
        if old not in text:
            raise RuntimeError(f"{self.root / file} does not contain {old!r}")
        (self.root / file).write_text(text.replace(old, new, 1), encoding="utf-8")

    def validate_entry_points(self, crate: str = ".", target: str = "vulkan1.2", subdirectory: str = "") -> list[str]:
        """Run spirv-val on every module in the manifest, and return the manifest's entry points."""
        rows = json.loads((self.output / subdirectory / "manifest.json").read_bytes())
        for module in {row["source_path"] for row in rows}:
            validate = [install_compiler()[1].val, "--target-env", target, self.root / crate / module]
            subprocess.run(validate, check=True)
        return sorted(row["entry_point"] for row in rows)


def prepare_rgpu(root: Path, cache: Path) -> ToolUnderTest:
    """The backend and the tools are preinstalled. `cache` contains only the entries of earlier calls."""
    backend, tools = install_compiler()
    env = {"RGPU_CACHE_DIR": str(cache), "RGPU_BACKEND": str(backend), "RGPU_SPIRV_TOOLS": str(tools.opt.parent)}
    return ToolUnderTest(root, [COMMAND, "build", "--toolchain", TOOLCHAIN], env)


def prepare_peer(root: Path) -> ToolUnderTest:
    if not PEER_BACKEND.exists():
        build_peer_backend(root.parent)
    # The first call compiles cargo-gpu, and the fetch excludes downloads from both measurements.
    time_process([_PEER, "--version"], env=_PEER_ENV)
    time_process(["cargo", f"+{TOOLCHAIN}", "fetch"], root)
    return ToolUnderTest(root, [_PEER, "build"], _PEER_ENV)


def require_same_entry_points(actual: list[str], expected: list[str]) -> None:
    if not actual or actual != expected:
        raise RuntimeError(f"the two tools built different entry points: {actual} and {expected}")
