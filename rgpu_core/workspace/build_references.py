"""Finds the crates that a builder or a settings table references as the crate to build."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.workspace.builder_values import BuilderInvocation, ListedDirectory
from rgpu_core.workspace.crate_analysis import CrateAnalysis
from rgpu_core.workspace.manifest import extract_names, get_normalized_table, get_subtable, locate_key
from rgpu_core.workspace.model import BuilderSetting, Crate, TomlTable
from rgpu_core.workspace.paths import find_same_directory, join_normalized

type _Analyses = Mapping[Path, CrateAnalysis]

# An `rgpu` table with any of these keys configures rules, and does not make the crate a Rust shader.
_RULE_KEYS = ("rules", "sources", "rule", "tools")


class BuildReference(Struct, frozen=True):
    description: str
    location: Location
    is_spirv: bool = True
    is_from_builder: bool = True
    settings: tuple[BuilderSetting, ...] = ()
    # The crate that runs this build. None for a reference that does not build with its own settings.
    caller: str | None = None
    # The position among all builds, in evaluation order.
    order: int = 0


def find_build_references(analyses: _Analyses) -> dict[Path, list[BuildReference]]:
    """Return the references to each crate. Started builds sort first, then those with the most settings."""
    references: dict[Path, list[BuildReference]] = {}
    invocations = [(builder, analysis.crate) for analysis in analyses.values() for builder in analysis.invocations]
    priorities = [(not builder.is_started, -len(builder.settings)) for builder, _ in invocations]
    for order in sorted(range(len(invocations)), key=priorities.__getitem__):
        builder, caller = invocations[order]
        description = f"`{caller.name}` builds it" + ("" if builder.builds_spirv else f" with {builder.tool}")
        settings = (*builder.settings.values(), *builder.unresolved.values())
        caller_name = caller.name if builder.is_independent_build else None
        reference = BuildReference(
            description, builder.location, builder.builds_spirv, True, settings, caller_name, order
        )
        for directory in _resolve_directories(builder, caller, analyses):
            references.setdefault(directory, []).append(reference)
    for analysis in analyses.values():
        for directory, reference in _find_table_references(analysis.crate, analyses):
            references.setdefault(directory, []).append(reference)
    crates = (analyses[directory].crate for directory in references)
    buildable = (crate for crate in crates if crate.failure or (crate.lib_path and not crate.proc_macro))
    return {crate.path: references[crate.path] for crate in buildable}


def name_builder_variants(references: list[BuildReference]) -> dict[str, tuple[BuilderSetting, ...]]:
    """Name each distinct build after its caller, numbered in source order. Empty unless there are several."""
    builds: dict[frozenset[tuple[str, str]], BuildReference] = {}
    for reference in sorted(filter(attrgetter("caller"), references), key=attrgetter("order")):
        builds.setdefault(frozenset((setting.key, repr(setting.value)) for setting in reference.settings), reference)
    callers = [str(build.caller) for build in builds.values()]
    names = (
        f"{caller}-{callers[: index + 1].count(caller)}" if callers.count(caller) > 1 else caller
        for index, caller in enumerate(callers)
    )
    return {name: build.settings for name, build in zip(names, builds.values(), strict=True) if len(builds) > 1}


def collect_gpu_features(crate: Crate, references: list[BuildReference]) -> list[str]:
    """Return the features that any variant of `crate` enables."""
    builder_settings = references[0].settings if references else ()
    builder_values = {setting.key: setting.value for setting in builder_settings if setting.value is not None}
    tables = (crate.workspace_metadata, crate.metadata)
    variants = [get_subtable(get_normalized_table(metadata, "rgpu"), "variants") for metadata in tables]
    other_builds = (setting for settings in name_builder_variants(references).values() for setting in settings)
    features = [name for setting in other_builds if setting.key == "features" for name in extract_names(setting.value)]
    for name in {name for table in variants for name in table} or {""}:
        values = dict(builder_values)
        for metadata, variant_tables in zip(tables, variants, strict=True):
            values |= get_normalized_table(metadata, "rust-gpu", "build") | get_normalized_table(metadata, "rgpu")
            values |= get_normalized_table(variant_tables, name)
        features += (feature.removeprefix(f"{crate.name}/") for feature in extract_names(values.get("features")))
        if values.get("default-features") is not False:
            features.append("default")
    return features


def _resolve_directories(builder: BuilderInvocation, caller: Crate, analyses: _Analyses) -> Iterator[Path]:
    if isinstance(builder.directory, ListedDirectory):
        directory = find_same_directory(join_normalized(caller.path, builder.directory.path), analyses)
        if directory and analyses[directory].entry_points:
            yield directory
    elif builder.directory is not None:
        # A build script runs in the crate directory. A binary usually runs in the workspace root.
        paths = (join_normalized(base, builder.directory) for base in (caller.path, caller.workspace_root))
        matches = [directory for path in paths if (directory := find_same_directory(path, analyses))]
        yield from matches[:1] or _find_packages(builder.directory, caller, analyses)
    for name in builder.packages:
        yield from _find_packages(name, caller, analyses)


def _find_packages(name: object, caller: Crate, analyses: _Analyses) -> list[Path]:
    crates = (analysis.crate for analysis in analyses.values())
    return [crate.path for crate in crates if crate.name == name and crate.workspace_root == caller.workspace_root]


def _find_table_references(crate: Crate, analyses: _Analyses) -> Iterator[tuple[Path, BuildReference]]:
    path = crate.path
    if _resolve_install_table(crate.workspace_metadata, crate.workspace_root, crate, {path: analyses[path]}):
        location = locate_key(crate.workspace_manifest, "workspace", "metadata", "rust-gpu", "install")
        yield path, BuildReference("the workspace names it as its shader crate", location)
    targets = [target for target in _resolve_install_table(crate.metadata, path, crate, analyses) if target != path]
    rgpu_table = get_normalized_table(crate.metadata, "rgpu")
    if targets:
        # When run in this crate's directory, cargo-gpu builds the referenced crate with this crate's settings.
        prefix = ("package", "metadata", "rust-gpu")
        settings = tuple(
            BuilderSetting(normalize_name(key), value, locate_key(crate.manifest_path, *prefix, table, key))
            for table in get_subtable(crate.metadata, "rust-gpu")
            for key, value in get_subtable(crate.metadata, "rust-gpu", table).items()
        )
        location = locate_key(crate.manifest_path, *prefix, "install")
        yield targets[0], BuildReference(f"`{crate.name}` names it as its shader crate", location, settings=settings)
    elif "rust-gpu" in crate.metadata or (rgpu_table and rgpu_table.keys().isdisjoint(_RULE_KEYS)):
        table = "rust-gpu" if "rust-gpu" in crate.metadata else "rgpu"
        description = f"has shader settings in [package.metadata.{table}]"
        location = locate_key(crate.manifest_path, "package", "metadata", table)
        yield path, BuildReference(description, location, is_from_builder=False)


def _resolve_install_table(metadata: TomlTable, base: Path, caller: Crate, analyses: _Analyses) -> list[Path]:
    """Return the crates that `package` or `shader-crate` in cargo-gpu's `install` table references."""
    install = get_normalized_table(metadata, "rust-gpu", "install")
    directories = _find_packages(install["package"], caller, analyses) if "package" in install else []
    path = install.get("shader-crate")
    if isinstance(path, str) and (directory := find_same_directory(join_normalized(base, path), analyses)):
        directories.append(directory)
    return directories
