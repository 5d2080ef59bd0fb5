"""A shader crate with its resolved compiler, the configuration that the compiler is given, and the result."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct, structs

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import Failure
from rgpu_core.base.files import compute_digest
from rgpu_core.base.inputs import InputSet
from rgpu_core.compile.model import ANY_FEATURE, TARGET_SETTING, BaseModule, CfgUsage
from rgpu_core.compile.repair_keys import compute_legalizer_key, compute_overlay_key
from rgpu_core.settings.model import Variant
from rgpu_core.spirv.targets import DEFAULT_TARGET
from rgpu_core.toolchain.model import Compiler
from rgpu_core.workspace.model import Crate

FLAG_VARIABLES = ("RUSTGPU_RUSTFLAGS", "RUSTGPU_CARGOFLAGS")
_PRINTF_EXTENSION = "ext:SPV_KHR_non_semantic_info"


class CompileRequest(Struct, frozen=True):
    crate: Crate
    variant: Variant
    compiler: Compiler
    context: Context

    def __hash__(self) -> int:
        return hash((self.crate.path, self.variant))

    @property
    def repair(self) -> bool:
        return self.variant.link.repair

    @property
    def dependency_key(self) -> str:
        """Requests with equal keys share one cargo build."""
        options = self.variant.compile
        return compute_digest(
            self.compiler.key,
            str(self.crate.path),
            compute_overlay_key() if self.repair else "",
            repr((options.features, options.default_features, options.release)),
            *(self.context.environment.get(name, "") for name in (*FLAG_VARIABLES, "CARGO_HOME")),
        )

    @property
    def module_key(self) -> str:
        """Requests with equal keys and an equal `TargetConfig` share one base module."""
        options = self.variant.compile
        legalizer_key = compute_legalizer_key() if self.repair else ""
        return compute_digest(self.dependency_key, legalizer_key, options.panic_strategy, *options.extra_args)

    def check_denied_warnings(self, diagnostics: Sequence[Diagnostic]) -> Failure | None:
        """Emulate `-Dwarnings`, which would recompile every crate. It denies lints: the warnings that have a code."""
        lints = {diagnostic for diagnostic in diagnostics if diagnostic.level == "warning" and diagnostic.code}
        if not (lints and self.variant.compile.deny_warnings):
            return None
        errors = {lint: structs.replace(lint, level="error") for lint in lints}
        promoted_diagnostics = tuple(errors.get(diagnostic, diagnostic) for diagnostic in diagnostics)
        return Failure(f"{self.crate.name} has warnings, and `deny-warnings` is set", diagnostics=promoted_diagnostics)


class StepResult(Struct, frozen=True):
    """The result of compiling or checking one shader crate. `output` is None after a successful check."""

    output: BaseModule | Failure | None
    diagnostics: tuple[Diagnostic, ...]
    # After a failure, a retry with the real values of these settings may succeed.
    cfg_usages: tuple[CfgUsage, ...] = ()
    inputs: InputSet = InputSet()


class TargetConfig(Struct, frozen=True):
    target: str
    # Sorted names in the syntax of `-Ctarget-feature`.
    features: tuple[str, ...]

    def is_compatible(self, request: CompileRequest, cfg_usages: Iterable[CfgUsage]) -> bool:
        """Return whether this configuration matches `request` in every setting that `cfg_usages` depend on."""
        used_settings = {usage.setting for usage in cfg_usages}
        expected = resolve_target_config(request, used_settings)
        differences = set(self.features) ^ set(expected.features)
        if ANY_FEATURE not in used_settings:
            differences &= {*used_settings, *request.compiler.release.codegen_capabilities}
        requested_target = resolve_target_config(request, {TARGET_SETTING}).target
        return not differences and self.target in (expected.target, requested_target)


def resolve_target_config(request: CompileRequest, used_settings: Collection[str]) -> TargetConfig:
    link = request.variant.link
    features = {*link.visible_capabilities, *(f"ext:{name}" for name in link.extensions or ())}
    if request.variant.compile.panic_strategy.startswith("debug-printf"):
        features.add(_PRINTF_EXTENSION)
    if ANY_FEATURE not in used_settings:
        features.intersection_update(used_settings)
        features |= set(request.compiler.release.codegen_capabilities).difference(used_settings)
    target = link.target or DEFAULT_TARGET
    if TARGET_SETTING not in used_settings and target.family != "custom":
        target = DEFAULT_TARGET
    return TargetConfig(target.env, tuple(sorted(features)))
