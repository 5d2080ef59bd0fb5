"""Compares two files, two variants or two builds."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from rgpu_core.inspect.interface_changes import compare_entry_points, pair_by_key
from rgpu_core.inspect.model import ModuleInfo
from rgpu_core.inspect.sizes import SizeReport, SizeRow


class ModuleSnapshot(Struct, frozen=True):
    """One side of a diff: a module, or all the modules of a split variant with their sizes summed."""

    name: str
    modules: tuple[ModuleInfo, ...]
    sizes: SizeReport


class SizeChange(Struct, frozen=True, kw_only=True):
    name: str
    status: Literal["new", "gone", "changed"]
    before: int
    after: int
    delta: int


class NameChanges(Struct, frozen=True):
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class InterfaceChange(Struct, frozen=True, kw_only=True):
    # None for a change in the device requirements.
    entry_point: str | None
    message: str
    # Whether a host that works with the old module can fail with the new module.
    breaking: bool


class ModuleDiff(Struct, frozen=True, kw_only=True):
    """Each view contains only the changed rows, largest change first. Their deltas sum to `delta`."""

    old: str
    new: str
    before: int
    after: int
    delta: int
    sections: tuple[SizeChange, ...]
    entry_points: tuple[SizeChange, ...]
    crates: tuple[SizeChange, ...]
    functions: tuple[SizeChange, ...]
    capabilities: NameChanges
    extensions: NameChanges
    interface: tuple[InterfaceChange, ...]
    breaking: bool


def compute_diff(old: ModuleSnapshot, new: ModuleSnapshot) -> ModuleDiff:
    interface = [*_compare_requirements(old, new), *_compare_interfaces(old, new)]
    return ModuleDiff(
        old=old.name,
        new=new.name,
        before=old.sizes.total,
        after=new.sizes.total,
        delta=new.sizes.total - old.sizes.total,
        sections=_compare_sizes(old.sizes.sections, new.sizes.sections),
        entry_points=_compare_sizes(old.sizes.entry_points, new.sizes.entry_points),
        crates=_compare_sizes(old.sizes.crates, new.sizes.crates),
        functions=_compare_sizes(old.sizes.functions, new.sizes.functions),
        capabilities=_compare_names(old, new, "capabilities"),
        extensions=_compare_names(old, new, "extensions"),
        interface=tuple(sorted(interface, key=lambda change: not change.breaking)),
        breaking=any(change.breaking for change in interface),
    )


def _compare_sizes(old: Sequence[SizeRow], new: Sequence[SizeRow]) -> tuple[SizeChange, ...]:
    changes = (
        SizeChange(
            name=name,
            status="new" if before is None else "gone" if after is None else "changed",
            before=before or 0,
            after=after or 0,
            delta=(after or 0) - (before or 0),
        )
        for name, before, after in pair_by_key(*({row.name: row.bytes for row in rows} for rows in (old, new)))
        if before != after
    )
    return tuple(sorted(changes, key=lambda change: (-abs(change.delta), change.name)))


def _compare_names(old: ModuleSnapshot, new: ModuleSnapshot, *attributes: str) -> NameChanges:
    """Compare the union of the name tuples `attributes` over all modules."""
    before, after = (
        {*attrgetter(attribute)(module) for module in side.modules for attribute in attributes} for side in (old, new)
    )
    return NameChanges(tuple(sorted(after - before)), tuple(sorted(before - after)))


def _compare_requirements(old: ModuleSnapshot, new: ModuleSnapshot) -> Iterator[InterfaceChange]:
    versions = ([module.requires.vulkan_version for module in side.modules] for side in (old, new))
    before, after = (max(side_versions, default="1.0") for side_versions in versions)
    if before != after:
        message = f"the device needs Vulkan {after}, not {before}"
        yield InterfaceChange(entry_point=None, message=message, breaking=after > before)
    changes = _compare_names(old, new, "requires.features", "requires.extensions", "requires.properties")
    for name in changes.added:
        yield InterfaceChange(entry_point=None, message=f"the device now needs {name}", breaking=True)
    for name in changes.removed:
        yield InterfaceChange(entry_point=None, message=f"the device no longer needs {name}", breaking=False)


def _compare_interfaces(old: ModuleSnapshot, new: ModuleSnapshot) -> Iterator[InterfaceChange]:
    entry_points = (
        {(entry.name, entry.execution_model): entry for module in side.modules for entry in module.entry_points}
        for side in (old, new)
    )
    for (name, model), before, after in pair_by_key(*entry_points):
        if before and after:
            changes = list(compare_entry_points(before, after))
        else:
            changes = [(f"the {model} entry point is {'added' if after else 'removed'}", not after)]
        for message, is_breaking in changes:
            yield InterfaceChange(entry_point=name, message=message, breaking=is_breaking)
