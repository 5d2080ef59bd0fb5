"""Base modules in the per-user cache, each with the fingerprint of its inputs."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.files import compute_digest, write_atomic
from rgpu_core.base.inputs import Fingerprint, InputSet, VerifiedStates
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.compile.model import BaseModule
from rgpu_core.compile.rust.request import FLAG_VARIABLES, CompileRequest, StepResult, TargetConfig
from rgpu_core.toolchain.environment import build_cargo_environment


class CachedModule(Struct, frozen=True, kw_only=True):
    base_module: BaseModule
    diagnostics: tuple[Diagnostic, ...]
    target_config: TargetConfig
    fingerprint: Fingerprint
    invocation_digest: str
    # An empty file in the build directory, so that `cargo clean` invalidates the entry.
    marker_path: Path

    @property
    def result(self) -> StepResult:
        inputs = InputSet(variables=FLAG_VARIABLES) | self.fingerprint.inputs
        return StepResult(self.base_module, self.diagnostics, self.base_module.cfg_usages, inputs)


class ModuleCache:
    """The entries that share the module key of `request`: one for each `TargetConfig`."""

    def __init__(self, request: CompileRequest) -> None:
        self._request = request
        self._environment = build_cargo_environment(request.compiler.toolchain, request.context)
        self.directory = CacheStore(request.context).get_entry(CacheKind.BASE_MODULES, request.module_key)

    def iterate_entries(self) -> Iterator[CachedModule]:
        for record in self.directory.list_children("config-*"):  # Newest first.
            if entry := record.load_record(CachedModule):
                # The cache directory may have been moved.
                yield _replace_module_path(entry, self.directory.path / entry.base_module.path.name)

    def find_fresh_entry(self, verified: VerifiedStates | None = None) -> CachedModule | None:
        for entry in self.iterate_entries():
            is_compatible = entry.target_config.is_compatible(self._request, entry.base_module.cfg_usages)
            is_fresh = is_compatible and not entry.fingerprint.find_change(self._environment, verified)
            if is_fresh and self.read_module(entry):
                return entry
        return None

    def describe_miss(self) -> str:
        entry = next(self.iterate_entries(), None)
        if entry and (changed_input := entry.fingerprint.find_change(self._environment)):
            return f"{changed_input} has changed"
        return f"{self._request.crate.name} has no cached base module for these settings"

    def read_module(self, entry: CachedModule) -> bytes | None:
        """Return None if the module is missing or corrupt, or if `cargo clean` removed the marker."""
        module = entry.base_module
        return CacheEntry(module.path).read_blob(module.digest) if entry.marker_path.exists() else None

    def save_entry(self, entry: CachedModule, data: bytes) -> CachedModule:
        """Store `data` as the module of `entry`. The previous module is kept, because a reader may hold its path."""
        config_key = compute_digest(entry.target_config.target, *entry.target_config.features)[:8]
        entry = _replace_module_path(entry, self.directory.path / f"{config_key}-{entry.base_module.digest}.spv")
        CacheEntry(entry.base_module.path).write_blob(data)
        write_atomic(entry.marker_path, b"")
        record = self.directory / f"config-{config_key}"
        previous_entry = record.load_record(CachedModule) or entry
        record.save_record(entry, required=True)
        for path in self.directory.path.glob(f"{config_key}-*.spv"):
            if path.name not in (entry.base_module.path.name, previous_entry.base_module.path.name):
                path.unlink(missing_ok=True)
        return entry


def _replace_module_path(entry: CachedModule, path: Path) -> CachedModule:
    return structs.replace(entry, base_module=structs.replace(entry.base_module, path=path))
