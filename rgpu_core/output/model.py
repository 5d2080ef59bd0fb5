from pathlib import Path

from msgspec import Struct

from rgpu_core.compile.model import Asset
from rgpu_core.inspect.model import ModuleInfo
from rgpu_core.link.model import LinkedModule
from rgpu_core.output.overwrite_guard import GENERATED_HEADER
from rgpu_core.settings.model import Variant
from rgpu_core.workspace.model import Crate


class BuiltModule(Struct, frozen=True):
    # The file stem: the crate's library name, or the entry point name of a split module.
    name: str
    linked: LinkedModule
    info: ModuleInfo
    # None if it was not written to the output directory.
    path: Path | None = None
    # The file name of the rule source. None for Rust.
    source: str | None = None

    @property
    def data(self) -> bytes:
        return self.linked.data

    @property
    def wgsl_data(self) -> bytes | None:
        """The content of the `.wgsl` file, if the module has a translation."""
        return None if self.linked.wgsl is None else f"{GENERATED_HEADER}\n\n{self.linked.wgsl}".encode()

    @property
    def size(self) -> int:
        """The size of the file that a host loads: the WGSL if there is one, and otherwise the SPIR-V."""
        return len(self.wgsl_data or self.data)


class VariantOutput(Struct, frozen=True, kw_only=True):
    """The modules of one variant for one target, and their subdirectory in the output directory."""

    crate: Crate
    variant: Variant
    modules: tuple[BuiltModule, ...]
    assets: tuple[Asset, ...] = ()
    subdirectory: tuple[str, ...] = ()
    manifest_file: str = "manifest.json"
