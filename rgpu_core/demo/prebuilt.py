"""The demo's prebuilt base modules, which let the demo link and run without a Rust toolchain."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import compute_digest, read_text
from rgpu_core.base.inputs import InputSet
from rgpu_core.compile.model import BaseModule, SourceRoot, UnitResult
from rgpu_core.demo.workspace import SHADER_CRATE
from rgpu_core.link.instrument import RECORDING_PANIC_STRATEGY
from rgpu_core.settings.model import CompileOptions, Variant
from rgpu_core.workspace.cargo_config import list_config_candidates, read_cargo_configs
from rgpu_core.workspace.manifest import get_subtable, read_manifest
from rgpu_core.workspace.model import Crate

PREBUILT_MODULE_PATH = Path(__file__).with_name("base_module.spv")
# Each module has a `PrebuiltRecord` in a `.json` file of the same stem.
PREBUILT_MODULE_PATHS = frozendict(
    {
        CompileOptions(): PREBUILT_MODULE_PATH,
        CompileOptions(panic_strategy=RECORDING_PANIC_STRATEGY): Path(__file__).with_name("recording_module.spv"),
    }
)

_MANIFESTS = ("Cargo.toml", "Cargo.lock", "common/Cargo.toml", "shaders/Cargo.toml")
_SOURCES = ("common/src/lib.rs", "shaders/src/lib.rs", "shaders/src/draw.rs")
_BUILD_SCRIPTS = ("common/build.rs", "shaders/build.rs")
_COMPILE_VARIABLES = ("RUSTGPU_RUSTFLAGS", "RUSTGPU_CARGOFLAGS", "RUSTGPU_CODEGEN_ARGS")


class PrebuiltRecord(Struct, frozen=True, kw_only=True):
    """Paths of demo files are relative to the workspace root. Paths of other crates are placeholders."""

    sources_digest: str
    digest: str
    target: str
    opt_level: str
    source_roots: tuple[SourceRoot, ...]
    injected_features: tuple[str, ...]


def compute_demo_digest(root: Path) -> str:
    """Return a digest of the compiler's inputs. It ignores metadata tables, manifest comments and line endings."""
    manifests = [read_manifest(root / name) for name in _MANIFESTS]
    for manifest in manifests:
        for table in ("package", "workspace"):
            get_subtable(manifest, table).pop("metadata", None)
    sources = [read_text(root / name).replace("\r\n", "\n") for name in _SOURCES]
    scripts = [name for name in _BUILD_SCRIPTS if (root / name).exists()]
    return compute_digest(msgspec.json.encode(manifests, order="sorted"), *sources, *scripts)


def find_prebuilt_result(crate: Crate, variant: Variant, context: Context) -> UnitResult | None:
    """Return None unless `crate` is the unmodified demo shader crate and `variant` has prebuilt compile options."""
    root, module_path = crate.workspace_root, PREBUILT_MODULE_PATHS.get(variant.compile)
    if crate.name != SHADER_CRATE or crate.path != root / SHADER_CRATE or not (module_path and module_path.is_file()):
        return None
    record = msgspec.json.decode(module_path.with_suffix(".json").read_bytes(), type=PrebuiltRecord)
    try:
        if compute_demo_digest(root) != record.sources_digest or _requires_compiler(crate, variant, context):
            return None
    except InputError:
        return None
    base_module = BaseModule(
        path=module_path,
        digest=record.digest,
        target=record.target,
        opt_level=record.opt_level,
        source_base=str(root),
        source_roots=tuple(
            SourceRoot(os.path.normpath(root / source.path), source.crate, source.kind)
            for source in record.source_roots
        ),
        injected_features=frozenset(record.injected_features),
    )
    files = tuple(str(root / name) for name in (*_MANIFESTS, *_SOURCES))
    optional_files = (*(root / name for name in _BUILD_SCRIPTS), *list_config_candidates(crate.path, context))
    return UnitResult(base_module, inputs=InputSet(files, optional_files=tuple(map(str, optional_files))))


def _requires_compiler(crate: Crate, variant: Variant, context: Context) -> bool:
    target = variant.link.target
    return (
        (target is not None and target.family == "custom")
        # Full metadata embeds the paths and sources of other crates, which the prebuilt module omits.
        or variant.link.metadata == "full"
        or any(map(context.environment.get, _COMPILE_VARIABLES))
        or any(config.keys() & {"profile", "patch", "paths"} for _, config in read_cargo_configs(crate.path, context))
    )
