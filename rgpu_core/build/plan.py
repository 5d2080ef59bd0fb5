"""Resolves a `BuildRequest` into the variants to build."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.settings.model import CrateSettings, Variant
from rgpu_core.settings.resolve import resolve_crates, resolve_settings
from rgpu_core.settings.schema import Overrides
from rgpu_core.workspace.model import Crate, Workspace
from rgpu_core.workspace.paths import join_normalized
lazy from rgpu_core.devices.loading import get_profile_path
lazy from rgpu_core.devices.model import DeviceProfile
lazy from rgpu_core.settings.device import apply_devices

# Unsaved overrides of single variants, keyed by crate directory and variant name.
type Drafts = Mapping[tuple[Path, str], Overrides]


class BuildRequest(Struct, frozen=True):
    """Empty `crates` or `variants` select the defaults."""

    crates: Sequence[str | Crate] = ()
    variants: Sequence[str] = ()
    overrides: Overrides = Overrides()
    drafts: Drafts | None = None


class VariantPlan(Struct, frozen=True):
    """One variant of one crate, for one target."""

    crate: Crate
    settings: CrateSettings
    variant: Variant
    # `assign_output_paths` sets these for a build that writes output.
    output_directory: Path | None = None
    subdirectory: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return f"{self.crate.name}/{self.variant.name}"

    @property
    def inputs(self) -> InputSet:
        """The files that define the settings, and the files that the settings refer to."""
        crate, device = self.crate, self.variant.device
        files = {crate.manifest_path, crate.workspace_manifest, self.settings.install.backend_path}
        files |= {Path(setting.location.file) for setting in crate.builder_settings}
        files |= {setting.origin.file for settings in self.settings.origins.values() for setting in settings}
        files.add(get_profile_path(device) if device else None)
        return InputSet(files=tuple(sorted(str(file) for file in files if file)))

    def label_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return structs.replace(diagnostic, crate=self.crate.name, variant=self.variant.name)

    def list_globs(self) -> Iterator[tuple[str, str]]:
        """Yield each pattern of rule sources or rule inputs, split into a directory and the part with wildcards."""
        rule_inputs = (pattern for rule in self.settings.rules for pattern in rule.inputs or ())
        for pattern in (*self.settings.sources, *rule_inputs):
            prefix, *wildcard = re.split(r"[*?[]", pattern, maxsplit=1)
            if wildcard:
                directory = prefix.rpartition("/")[0]
                yield str(join_normalized(self.crate.path, directory)), pattern.removeprefix(directory).lstrip("/")
            elif not (path := join_normalized(self.crate.path, prefix)).is_file():
                yield str(path), "**"


class BuildPlan(Struct, frozen=True):
    workspace: Workspace
    variants: tuple[VariantPlan, ...]


def group_by_crate(plans: Iterable[VariantPlan]) -> list[list[VariantPlan]]:
    groups: dict[Path, list[VariantPlan]] = {}
    for plan in plans:
        groups.setdefault(plan.crate.path, []).append(plan)
    return list(groups.values())


def select_crates(workspace: Workspace, requested: Sequence[str | Crate]) -> list[Crate]:
    """Return the `requested` crates, or those of a default build. Raise if a selected manifest is invalid."""
    names = (crate if isinstance(crate, str) else str(crate.path) for crate in requested)
    crates = list({crate.path: crate for crate in map(workspace.get_crate, names)}.values())
    crates = crates or [crate for crate in workspace.crates if crate.in_default_build]
    for crate in crates or workspace.crates:
        crate.raise_if_unreadable()
    if crates:
        return crates
    hint = "`rgpu-tui new` adds one; `rgpu-tui build -p NAME` builds a crate whose entry points the scan cannot detect"
    if roots := sorted({str(crate.workspace_root) for crate in workspace.crates if crate.is_shader}):
        hint = f"select a crate with -p, or a workspace with -C: {', '.join(roots[:5])}"
    raise InputError(f"{workspace.root}: no shader crate to build", hint=hint)


class Planner:
    def __init__(self, job: Job, load_device: Callable[[str], DeviceProfile]) -> None:
        self._job = job
        self._load_device = load_device

    def resolve_settings(self, crate: Crate, overrides: Overrides) -> CrateSettings:
        return self._apply_devices(resolve_settings(crate, self._job.context.environment, overrides))

    def plan_variants(self, crates: Sequence[Crate], request: BuildRequest) -> tuple[VariantPlan, ...]:
        crate_settings = resolve_crates(crates, self._job.context.environment, request.overrides)
        names = list(dict.fromkeys(variant.name for settings in crate_settings for variant in settings.variants))
        for name in request.variants:
            if not _match_variant_names(name, names):
                hint = suggest_name(name, names) or f"the variants are {', '.join(names)}"
                raise InputError(f"{crates[0].manifest_path}: no variant is named `{name}`", hint=hint)
        pairs = zip(crates, map(self._apply_devices, crate_settings), strict=True)
        return tuple(plan for crate, settings in pairs for plan in self._plan_crate(crate, settings, request))

    def add_bindings_members(self, plan: BuildPlan, overrides: Overrides) -> BuildPlan:
        """Add every variant of every crate that shares a configured bindings file, which is written as a unit."""
        files = {variant.settings.bindings for variant in plan.variants} - {None}
        if not files:
            return plan
        variants: list[VariantPlan] = []
        for group in group_by_crate(plan.variants):
            crate, settings = group[0].crate, group[0].settings
            variants += self._plan_crate(crate, settings, BuildRequest()) if settings.bindings else group
        planned_paths = {variant.crate.path for variant in variants}
        shared_overrides = structs.replace(overrides, features=None, entry_points=None)
        for crate in plan.workspace.crates:
            is_omitted = crate.in_default_build and crate.path not in planned_paths
            if is_omitted and resolve_settings(crate, self._job.context.environment).bindings in files:
                variants += self._plan_crate(crate, self.resolve_settings(crate, shared_overrides), BuildRequest())
        if tuple(variants) != plan.variants:
            self._job.log("building every crate and variant of the bindings file", notice=True)
        return BuildPlan(plan.workspace, tuple(variants))

    def _plan_crate(self, crate: Crate, settings: CrateSettings, request: BuildRequest) -> Iterator[VariantPlan]:
        names = list(dict.fromkeys(variant.name for variant in settings.variants))
        selected_names = {match for name in request.variants for match in _match_variant_names(name, names)}
        for name in names:
            if name in selected_names or not request.variants:
                variants = settings.variants
                if (draft := (request.drafts or {}).get((crate.path, name))) is not None:
                    changes = {key: value for key, value in structs.asdict(draft).items() if value is not None}
                    variants = self.resolve_settings(crate, structs.replace(request.overrides, **changes)).variants
                yield from (VariantPlan(crate, settings, variant) for variant in variants if variant.name == name)

    def _apply_devices(self, settings: CrateSettings) -> CrateSettings:
        # The condition avoids importing the SPIR-V grammar in a no-op build.
        has_device = any(variant.device for variant in settings.variants)
        return apply_devices(settings, self._load_device) if has_device else settings


def _match_variant_names(name: str, names: list[str]) -> list[str]:
    return [name] if name in names else [other for other in names if normalize_name(other) == normalize_name(name)]
