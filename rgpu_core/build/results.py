"""The results of a build."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.base.inputs import InputSet
from rgpu_core.build.plan import VariantPlan
from rgpu_core.compile.model import Asset, BaseModule
from rgpu_core.link.model import CapabilityUse
from rgpu_core.output.model import BuiltModule
from rgpu_core.settings.model import Variant
from rgpu_core.toolchain.model import SpirvTools
from rgpu_core.workspace.model import Crate


class VariantBuild(Struct, frozen=True, kw_only=True):
    """The result of one `VariantPlan`. Errors in the user's code are in `failures` and `diagnostics`."""

    plan: VariantPlan
    modules: tuple[BuiltModule, ...] = ()
    assets: tuple[Asset, ...] = ()
    # Also set if the link failed because one of these capabilities is not allowed.
    needs: tuple[CapabilityUse, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    failures: tuple[Failure, ...] = ()
    # One for each compile unit that produced SPIR-V, the Rust crate first.
    base_modules: tuple[BaseModule, ...] = ()
    # A change to any of these makes the build stale.
    inputs: InputSet = InputSet()
    tools: SpirvTools | None = None
    link_seconds: float = 0

    @property
    def crate(self) -> Crate:
        return self.plan.crate

    @property
    def variant(self) -> Variant:
        return self.plan.variant

    @property
    def subject(self) -> str:
        return self.plan.subject

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def error(self) -> str | None:
        return "\n".join(dict.fromkeys(map(str, self.failures))) or None

    @property
    def size(self) -> int:
        return sum(module.size for module in self.modules) + sum(len(asset.data) for asset in self.assets)

    def add_check_result(self, diagnostics: Iterable[Diagnostic], failure: Failure | None = None) -> Self:
        """Return a copy with `diagnostics` and `failure`, both attributed to this variant."""
        new_diagnostics = tuple(map(self.plan.label_diagnostic, diagnostics))
        build = replace(self, diagnostics=(*self.diagnostics, *new_diagnostics))
        if failure is None:
            return build
        failure = replace(failure, message=f"{self.subject}: {failure.message}", diagnostics=new_diagnostics)
        return replace(build, failures=(*self.failures, failure))

    def get_base_module(self, module: BuiltModule) -> BaseModule:
        return next(base_module for base_module in self.base_modules if base_module.source_name == module.source)


class BuildResult(Struct, frozen=True):
    variants: tuple[VariantBuild, ...]

    @property
    def ok(self) -> bool:
        return all(build.ok for build in self.variants)

    @property
    def watch_requested(self) -> bool:
        return any(build.plan.settings.watch for build in self.variants)

    @property
    def modules(self) -> tuple[BuiltModule, ...]:
        return tuple(module for build in self.variants for module in build.modules)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The distinct diagnostics. Variants that share a compile have the same warnings."""
        return tuple(dict.fromkeys(diagnostic for build in self.variants for diagnostic in build.diagnostics))

    def raise_for_errors(self) -> None:
        if failures := [failure for build in self.variants for failure in build.failures]:
            raise BuildError.from_failures(failures, self.diagnostics)
