"""The documents of `build` and `link`, and the module reflection that they share with `inspect`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import field

from rgpu_core.devices.model import HostRequirements
from rgpu_core.inspect.model import Binding, EntryPointInfo, PushConstants, SpecConstant
from rgpu_core.schema.diagnostics import DiagnosticDocument, convert_diagnostic
from rgpu_core.schema.document import Document, convert_document
lazy from rgpu_core.build.results import BuildResult
lazy from rgpu_core.output.model import BuiltModule


class ModuleDocument(Document):
    path: Path | None
    bytes: int
    target: str
    spirv_version: str
    memory_model: str
    capabilities: list[str]
    extensions: list[str]
    entry_points: list[EntryPointInfo]
    requires: HostRequirements
    code_features: list[str]
    wgpu_obstacles: list[str]
    bindings: list[Binding]
    spec_constants: list[SpecConstant]
    push_constants: list[PushConstants]


class LinkedModuleDocument(ModuleDocument):
    source: str | None
    optimized: bool = field(name="optimised")
    validated: bool


class BuiltModuleDocument(LinkedModuleDocument):
    crate: str
    variant: str


class AssetDocument(Document):
    crate: str
    variant: str
    path: Path
    bytes: int


class BuildDocument(Document):
    modules: list[BuiltModuleDocument]
    assets: list[AssetDocument]
    diagnostics: list[DiagnosticDocument]


class MultimoduleDocument(Document):
    modules: Sequence[Document]


def create_build_document(result: BuildResult) -> BuildDocument:
    """Modules and assets that were not written to the output directory are omitted."""
    modules = [
        _convert_module(BuiltModuleDocument, module, crate=build.crate.name, variant=build.variant.name)
        for build in result.variants
        for module in build.modules
        if module.path
    ]
    assets = [
        AssetDocument(build.crate.name, build.variant.name, asset.path, len(asset.data))
        for build in result.variants
        for asset in build.assets
        if asset.path
    ]
    return BuildDocument(modules, assets, list(map(convert_diagnostic, result.diagnostics)))


def create_link_document(modules: Sequence[BuiltModule], *, multimodule: bool) -> Document:
    documents = [_convert_module(LinkedModuleDocument, module) for module in modules]
    return MultimoduleDocument(documents) if multimodule else documents[0]


def _convert_module[T: LinkedModuleDocument](document_type: type[T], module: BuiltModule, **fields: object) -> T:
    result = module.linked
    fields |= {"target": result.target.name, "optimized": result.optimized, "validated": result.validated}
    return convert_document(document_type, module.info, path=module.path, source=module.source, **fields)
