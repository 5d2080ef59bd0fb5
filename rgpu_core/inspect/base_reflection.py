"""Restores the Rust names, types and source lines of a stripped module from its base module."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.compile.model import BaseModule
from rgpu_core.inspect.interface import InterfaceReflector
from rgpu_core.inspect.model import Binding, EntryPointInfo, SharedVariable, TypeLayout
from rgpu_core.spirv.grammar import get_enumerant_name
from rgpu_core.spirv.index import ModuleIndex


class BaseModuleReflection:
    """Caches the reflection of `base_module`, whose index is `index`. Reuse an instance across variants."""

    def __init__(self, index: ModuleIndex, base_module: BaseModule) -> None:
        self.index = index
        self.base_module = base_module
        self._get_original = cache(self._reflect_entry_point)

    @cached_property
    def interface(self) -> InterfaceReflector:
        return InterfaceReflector(self.index)

    def _reflect_entry_point(self, name: str, model: str) -> EntryPointInfo | None:
        for entry_point in self.index.entry_points:
            if entry_point.name == name and get_enumerant_name("ExecutionModel", entry_point.model) == model:
                return self.interface.reflect_entry_point(entry_point)
        return None

    def annotate_entry_point(self, entry_point: EntryPointInfo) -> EntryPointInfo:
        """Add Rust names and types to an entry point of a module that was linked from this base module."""
        if (original := self._get_original(entry_point.name, entry_point.execution_model)) is None:
            return entry_point
        push_constants, source = entry_point.push_constants, original.source
        if push_constants and (original_block := original.push_constants):
            push_constants = replace(push_constants, name=original_block.name, layout=original_block.layout)
        return replace(
            entry_point,
            inputs=copy_names(entry_point.inputs, original.inputs, "location", "component", "built_in"),
            outputs=copy_names(entry_point.outputs, original.outputs, "location", "component", "built_in"),
            push_constants=push_constants,
            bindings=tuple(annotate_binding(binding, original.bindings) for binding in entry_point.bindings),
            spec_constants=copy_names(entry_point.spec_constants, original.spec_constants, "id"),
            workgroup_variables=_annotate_variables(entry_point.workgroup_variables, original.workgroup_variables),
            source=source and replace(source, file=self.base_module.resolve_source_path(source.file)),
        )


def annotate_binding(binding: Binding, originals: Sequence[Binding]) -> Binding:
    # Several variables can alias a slot.
    aliases = [original for original in originals if original.slot == binding.slot]
    if not aliases:
        return binding
    signature = _get_signature(binding)
    original = min(aliases, key=lambda alias: (_get_signature(alias) != signature, not alias.used))
    return replace(binding, name=original.name, type=original.type, layout=original.layout)


def _get_signature(binding: Binding) -> object:
    leaf_types = _list_leaf_types(binding.layout) if binding.layout else binding.type
    return binding.descriptor_type, binding.count, binding.access, leaf_types


def _list_leaf_types(layout: TypeLayout) -> list[str]:
    children = [layout.element] if layout.element else [member.layout for member in layout.members]
    return [*_list_leaf_types(child) for child in children] if children else [layout.type]


def copy_names[T: Struct](items: Iterable[T], originals: Iterable[T], *key_fields: str) -> tuple[T, ...]:
    """Give each item the name of the original whose `key_fields` are equal, if there is one."""
    get_key, get_name = attrgetter(*key_fields), attrgetter("name")
    names = {get_key(original): get_name(original) for original in originals}
    return tuple(replace(item, name=names.get(get_key(item), get_name(item))) for item in items)


def _annotate_variables(
    variables: tuple[SharedVariable, ...], originals: Sequence[SharedVariable]
) -> tuple[SharedVariable, ...]:
    """Workgroup variables can be matched only by order, so they are annotated only if none was removed."""
    if len(variables) != len(originals):
        return variables
    pairs = zip(variables, originals, strict=True)
    return tuple(replace(original, bytes=variable.bytes) for variable, original in pairs)
