"""A build directory: cargo's target directory for one workspace, one compiler and one `TargetConfig`."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rgpu_core.base.files import compute_digest
from rgpu_core.base.inputs import Fingerprint, InputSet, compute_fingerprint
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.compile.repair_keys import compute_overlay_key
from rgpu_core.compile.rust.request import CompileRequest, TargetConfig
from rgpu_core.compile.rust.support_crates import compute_wrapper_key
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.workspace.cargo_config import create_target_directory, find_target_directory

# Lists the build directories of the enclosing builds, for a build script that starts a nested build.
ENCLOSING_BUILDS_VARIABLE = "RGPU_COMPILING"
# cargo sets these from the manifest and the profile, so their values in the user's environment are not inputs.
_CARGO_VARIABLES = re.compile(r"CARGO_(PKG|MANIFEST|CRATE|CFG|FEATURE)_\w+|OUT_DIR")


class BuildDirectory:
    def __init__(self, request: CompileRequest, target_config: TargetConfig) -> None:
        self.context = context = request.context
        self.target_config = target_config
        self.workspace_root, self.compiler = request.crate.workspace_root, request.compiler
        self.environment = build_cargo_environment(self.compiler.toolchain, context)
        self.rustflags = (*self.compiler.rustflags, *context.environment.get("RUSTGPU_RUSTFLAGS", "").split())
        enclosing_builds = context.environment.get(ENCLOSING_BUILDS_VARIABLE)
        self.enclosing_builds = enclosing_builds.split(os.pathsep) if enclosing_builds else []
        self.repair = request.repair
        patch_keys = (compute_wrapper_key(), compute_overlay_key() if self.repair else "")
        # Holds the artifacts of `core` and of published crates, which other build directories can share.
        self.artifact_entry = CacheStore(context).get_entry(
            CacheKind.ARTIFACTS, self.compiler.key, *patch_keys, target_config.target, *self.rustflags
        )
        # cargo identifies path crates by relative path, so two workspaces must never share a build directory.
        name = compute_digest(self.artifact_entry.path.name, str(self.workspace_root), *target_config.features)[:10]
        target_directory = find_target_directory(self.workspace_root, context)
        base = target_directory / (request.variant.compile.target_dir or "")
        self._target_directories = (target_directory, base) if target_directory in base.parents else (base,)
        self.path = base / "rgpu" / "build" / name
        self.scratch_root = self.path / "scratch"

    def create(self) -> None:
        for directory in self._target_directories:
            create_target_directory(directory)
        self.path.mkdir(parents=True, exist_ok=True)
        # The collector reads this timestamp.
        os.utime(self.path)

    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        """The name is random, because the compiler of a killed build may still be writing to an older one."""
        path = self.scratch_root / os.urandom(4).hex()
        path.mkdir(parents=True)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def fingerprint_inputs(
        self, inputs: InputSet, start_time_ns: int, immutable_directories: Sequence[Path] = ()
    ) -> Fingerprint:
        """Generated files in the build directory are omitted: the inputs of their build script determine them."""
        prefixes = tuple(f"{directory}{os.sep}" for directory in (self.path, *immutable_directories))

        def select_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(path for path in paths if not f"{os.path.normpath(path)}{os.sep}".startswith(prefixes))

        selected_inputs = InputSet(
            files=select_paths(inputs.files),
            directories=select_paths(inputs.directories),
            optional_files=select_paths(inputs.optional_files),
            variables=tuple(name for name in inputs.variables if not _CARGO_VARIABLES.fullmatch(name)),
        )
        return compute_fingerprint(selected_inputs, self.environment, start_time_ns)
