"""The `rgpu.json` format: each module's reflection, and the files that a later build may remove."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import compute_digest
from rgpu_core.devices.model import HostRequirements
from rgpu_core.inspect.model import Binding, EntryPointInfo, PushConstants, SpecConstant
from rgpu_core.output.manifest import format_relative_path
from rgpu_core.output.model import BuiltModule

RECORD_FILE = "rgpu.json"
RECORD_FORMAT = 1


class ModuleRecord(Struct, frozen=True, kw_only=True):
    """An element of `builds[].modules`. The field names, like all those in this file, are a released format."""

    bytes: int
    target: str
    spirv_version: str
    memory_model: str
    capabilities: tuple[str, ...]
    extensions: tuple[str, ...]
    entry_points: tuple[EntryPointInfo, ...]
    requires: HostRequirements
    code_features: tuple[str, ...]
    wgpu_obstacles: tuple[str, ...]
    bindings: tuple[Binding, ...]
    spec_constants: tuple[SpecConstant, ...]
    push_constants: tuple[PushConstants, ...]
    path: str
    source: str | None
    optimized: bool = field(name="optimised")
    validated: bool


class RecordedBuild(Struct, frozen=True):
    crate: str
    variant: str
    target: str
    # Maps a path relative to the output directory to the digest of the written content.
    files: dict[str, str]
    # `ModuleRecord`s as plain data, so that those of another release survive a rewrite of the file.
    modules: list[dict[str, Any]]
    # Distinguishes a removed crate from a crate of another workspace that shares the directory.
    workspace: str = ""


class _RecordHeader(Struct, frozen=True):
    format: int


class _OutputRecord(_RecordHeader, frozen=True):
    builds: list[RecordedBuild]


def create_module_record(module: BuiltModule, path: str) -> ModuleRecord:
    """Source locations are omitted, because the output directory is distributed."""
    entry_points = tuple(replace(entry_point, source=None) for entry_point in module.info.entry_points)
    info = replace(module.info, target=module.linked.target.name, entry_points=entry_points)
    optimized, validated = module.linked.optimized, module.linked.validated
    return ModuleRecord(**asdict(info), path=path, source=module.source, optimized=optimized, validated=validated)


def compute_workspace_key(workspace_root: Path, output_directory: Path) -> str:
    """Return a key that is equal in every checkout that contains `output_directory`."""
    return compute_digest(format_relative_path(workspace_root, output_directory))


def read_output_record(path: Path) -> list[RecordedBuild]:
    """A missing or corrupt record yields no builds, so it causes no file to be removed."""
    try:
        content = path.read_bytes() if path.is_file() else b""
        if msgspec.json.decode(content, type=_RecordHeader).format > RECORD_FORMAT:
            raise InputError(f"{path}: written by a newer rgpu-tui", hint="upgrade, or choose another output directory")
        return msgspec.json.decode(content, type=_OutputRecord).builds
    except FileNotFoundError, msgspec.DecodeError, ValueError, RecursionError:
        return []


def encode_output_record(builds: list[RecordedBuild]) -> bytes:
    sorted_builds = sorted(builds, key=lambda build: (build.crate, build.variant, build.target))
    return msgspec.json.format(msgspec.json.encode(_OutputRecord(RECORD_FORMAT, sorted_builds))) + b"\n"
