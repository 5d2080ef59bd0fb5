"""Compares two versions of an entry point's host-visible interface."""

from collections.abc import Iterator, Mapping, Sequence

from rgpu_core.inspect.model import Binding, EntryPointInfo, InterfaceVariable, TypeLayout

# A message, and whether the change breaks a host written for the old version.
type ChangeDescription = tuple[str, bool]


def pair_by_key[K, V](old: Mapping[K, V], new: Mapping[K, V]) -> Iterator[tuple[K, V | None, V | None]]:
    return ((key, old.get(key), new.get(key)) for key in {**old, **new})


def compare_entry_points(old: EntryPointInfo, new: EntryPointInfo) -> Iterator[ChangeDescription]:
    if old.workgroup_size != new.workgroup_size:
        before, after = ("×".join(map(str, entry_point.workgroup_size or "?")) for entry_point in (old, new))
        yield f"the workgroup size changes from {before} to {after}", True
    yield from _compare_bindings(old, new)
    yield from _compare_push_constants(old, new)
    yield from _compare_variables("input", old.inputs, new.inputs)
    yield from _compare_variables("output", old.outputs, new.outputs)
    yield from _compare_spec_constants(old, new)
    if old.workgroup_memory != new.workgroup_memory:
        yield f"workgroup memory changes from {old.workgroup_memory} to {new.workgroup_memory} bytes", False


def _compare_bindings(old: EntryPointInfo, new: EntryPointInfo) -> Iterator[ChangeDescription]:
    slots = ({binding.slot: binding for binding in entry_point.bindings} for entry_point in (old, new))
    for (set_number, binding_number), before, after in pair_by_key(*slots):
        name = next((f" (`{binding.name}`)" for binding in (after, before) if binding and binding.name), "")
        subject = f"set {set_number} binding {binding_number}{name}"
        if before and after:
            yield from ((f"{subject} {change}", True) for change in _find_breaking_binding_changes(before, after))
        else:
            yield (f"{subject} is added", True) if after else (f"{subject} is removed", False)


def _find_breaking_binding_changes(old: Binding, new: Binding) -> Iterator[str]:
    if old.descriptor_type != new.descriptor_type:
        yield f"changes from {old.descriptor_type} to {new.descriptor_type}"
        return
    if old.count != new.count:
        yield f"changes from {old.count or 'any number of'} to {new.count or 'any number of'} descriptors"
    if old.access != new.access:
        # WebGPU requires the bind group layout to match the declared access exactly.
        yield f"changes from {old.access} to {new.access}"
    if new.size_multiple > old.size_multiple:
        yield f"must now be bound in multiples of {new.size_multiple} bytes"
    if old.layout and new.layout:
        if change := _find_layout_change(old.layout, new.layout):
            yield f"changes layout: {change}"
    elif (old.type, old.image_format) != (new.type, new.image_format):
        before, after = (" ".join(filter(None, (binding.type, binding.image_format))) for binding in (old, new))
        yield f"changes from {before} to {after}"


def _compare_push_constants(old: EntryPointInfo, new: EntryPointInfo) -> Iterator[ChangeDescription]:
    if old.push_constants and new.push_constants:
        if change := _find_layout_change(old.push_constants.layout, new.push_constants.layout):
            yield f"the push constants change layout: {change}", True
    elif new.push_constants:
        yield f"push constants of {new.push_constants.size} bytes are added", True
    elif old.push_constants:
        yield "the push constants are removed", False


def _flatten_fields(layout: TypeLayout, path: str = "", offset: int = 0) -> Iterator[tuple[str, int, str]]:
    """Yield the path, offset and name-independent type description of each array and leaf field."""
    if layout.element:
        length = layout.size // layout.stride if layout.stride and layout.size else "any number of"
        yield path, offset, f"an array of {length} elements with stride {layout.stride}"
        yield from _flatten_fields(layout.element, f"{path}[]", offset)
    elif not layout.members:
        suffix = f" with {'row' if layout.row_major else 'column'} stride {layout.stride}" if layout.stride else ""
        yield path, offset, "a pointer" if layout.type.startswith("*") else layout.type + suffix
    for member in sorted(layout.members, key=lambda member: member.offset):
        member_path = f"{path}.{member.name}" if member.name else path
        yield from _flatten_fields(member.layout, member_path, offset + member.offset)


def _find_layout_change(old: TypeLayout, new: TypeLayout) -> str | None:
    """Describe the first difference that moves or reinterprets a byte. Renaming a field is not a change."""
    before, after = list(_flatten_fields(old)), list(_flatten_fields(new))
    old_offsets, new_offsets = ({path: offset for path, offset, _ in fields} for fields in (before, after))
    if len(old_offsets) == len(before) and len(new_offsets) == len(after):
        for path, offset in new_offsets.items():
            if old_offsets.get(path, offset) != offset:
                return f"`{path.lstrip('.')}` moves from offset {old_offsets[path]} to {offset}"
    for (_, old_offset, old_type), (_, offset, new_type) in zip(before, after, strict=False):
        if (old_offset, old_type) != (offset, new_type):
            return f"{old_type} at offset {old_offset} becomes {new_type} at offset {offset}"
    return None if len(before) == len(after) else f"the field count changes from {len(before)} to {len(after)}"


def _compare_variables(
    direction: str, old: Sequence[InterfaceVariable], new: Sequence[InterfaceVariable]
) -> Iterator[ChangeDescription]:
    slots = ({variable.slot: variable for variable in side if variable.location is not None} for side in (old, new))
    for (location, _), before, after in pair_by_key(*slots):
        subject = f"the {direction} at location {location}"
        if before and after and before.type != after.type:
            yield f"{subject} changes from {before.type} to {after.type}", True
        elif not before:
            yield f"{subject} is added", direction == "input"
        elif not after:
            yield f"{subject} is removed", direction == "output"


def _compare_spec_constants(old: EntryPointInfo, new: EntryPointInfo) -> Iterator[ChangeDescription]:
    constants = ({constant.id: constant for constant in entry_point.spec_constants} for entry_point in (old, new))
    for spec_id, before, after in pair_by_key(*constants):
        subject = f"specialization constant {spec_id}"
        if not (before and after):
            yield f"{subject} is {'added' if after else 'removed'}", False
        elif before.type != after.type:
            yield f"{subject} changes from {before.type} to {after.type}", True
        elif before.default != after.default:
            yield f"the default of {subject} changes from {before.default} to {after.default}", False
