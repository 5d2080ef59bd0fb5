"""Assigns each variant its output directory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import compute_digest
from rgpu_core.build.plan import BuildPlan, VariantPlan, group_by_crate
from rgpu_core.output.file_names import assign_file_stems, sanitize_file_stem
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.workspace.cargo_config import find_target_directory
from rgpu_core.workspace.model import Crate


def get_default_output_directory(workspace_root: Path, context: Context) -> Path:
    """Other workspaces can share a target directory that is not inside this one, so the name then identifies it."""
    target_directory, root = find_target_directory(workspace_root, context), workspace_root.resolve()
    parents = (parent for parent in target_directory.resolve().parents if parent.is_relative_to(root))
    # A nested workspace owns the target directory that is inside it.
    owner = next((parent for parent in parents if parent == root or (parent / "Cargo.toml").exists()), None)
    suffix = "" if owner == root else f"-{sanitize_file_stem(root.name)}-{compute_digest(str(root))[:8]}"
    return target_directory / "rgpu" / f"out{suffix}"


def assign_output_paths(plan: BuildPlan, context: Context, *, is_exclusive: bool) -> BuildPlan:
    """Set `output_directory` and `subdirectory` of each variant.

    An exclusive directory, which the caller named, is laid out for this build only. Any other is laid out for all
    crates and variants that the settings assign to it, so that a module's path does not depend on the selection.
    """
    default_directory = get_default_output_directory(plan.workspace.root, context)
    groups = group_by_crate(plan.variants)
    directories = [(group[0].crate, group[0].settings.output_dir) for group in groups]
    if not is_exclusive:
        directories += _list_unselected_crates(plan, context)
    stems = _assign_crate_stems([(crate, directory or default_directory) for crate, directory in directories])
    variants = []
    for group in groups:
        for variant in group:
            subdirectory = (*stems.get(variant.crate.path, ()), *_get_variant_stems(variant, group, is_exclusive))
            directory = variant.settings.output_dir or default_directory
            variants.append(replace(variant, output_directory=directory, subdirectory=subdirectory))
    return BuildPlan(plan.workspace, tuple(variants))


def _list_unselected_crates(plan: BuildPlan, context: Context) -> Iterator[tuple[Crate, Path | None]]:
    selection = {variant.crate.path for variant in plan.variants}
    for crate in plan.workspace.crates:
        if crate.in_default_build and crate.path not in selection:
            try:
                yield crate, resolve_settings(crate, context.environment).output_dir
            except InputError:
                yield crate, None


def _assign_crate_stems(directories: list[tuple[Crate, Path]]) -> dict[Path, tuple[str]]:
    """Name a subdirectory for each crate that shares its output directory with another."""
    crate_counts = Counter(directory for _, directory in directories)
    crates = sorted((crate for crate, directory in directories if crate_counts[directory] > 1), key=attrgetter("path"))
    stems = assign_file_stems(crate.name for crate in crates)
    return {crate.path: (stem,) for crate, stem in zip(crates, stems, strict=True)}


def _get_variant_stems(plan: VariantPlan, crate_plans: Sequence[VariantPlan], is_exclusive: bool) -> Iterator[str]:
    selection = [other.variant for other in crate_plans]
    names = list(dict.fromkeys(variant.name for variant in (selection if is_exclusive else plan.settings.variants)))
    if len(names) > 1:
        yield assign_file_stems(names)[names.index(plan.variant.name)]
    if sum(variant.name == plan.variant.name for variant in selection) > 1:
        yield sanitize_file_stem(str(plan.variant.link.target))
