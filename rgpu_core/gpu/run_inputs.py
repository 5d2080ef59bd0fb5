"""Collects the inputs of a run's passes by name. Passes share an input if their parameters have the same name."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from rgpu_core.base.errors import suggest_name
from rgpu_core.gpu.configuration import RunConfiguration, ValuePath, find_key
from rgpu_core.gpu.fields import find_runtime_array
from rgpu_core.gpu.model import BindingKey
from rgpu_core.gpu.pipelines import list_located_variables, parse_vector_type
from rgpu_core.gpu.run_model import InputKind
from rgpu_core.gpu.shaders import Shader
from rgpu_core.gpu.tasks import format_slot
from rgpu_core.inspect.model import Binding, InterfaceVariable, TypeLayout

BUFFER_KINDS = ("uniform", "storage", "vertex")

_KINDS_AND_USAGES: frozendict[str, tuple[InputKind, str]] = frozendict(
    UNIFORM_BUFFER=("uniform", "UNIFORM_BUFFER"),
    STORAGE_BUFFER=("storage", "STORAGE_BUFFER"),
    SAMPLED_IMAGE=("image", "SAMPLED"),
    COMBINED_IMAGE_SAMPLER=("image", "SAMPLED"),
    STORAGE_IMAGE=("image", "STORAGE"),
    SAMPLER=("sampler", ""),
)


class UnsupportedRunError(Exception):
    """The shaders use a feature that the runner cannot provide."""


class RunInput(Struct, kw_only=True):
    name: str
    kind: InputKind
    type: str
    layout: TypeLayout | None = None
    writable: bool = False
    # Vulkan buffer or image usages.
    usages: set[str] = set()
    image_format: str | None = None
    size_multiple: int = 1
    # The configured value and its path in the configuration.
    value: Any = None
    path: ValuePath = ()

    def can_share(self, other: RunInput) -> bool:
        if self.kind not in BUFFER_KINDS or other.kind not in BUFFER_KINDS:
            return (self.kind, self.layout) == (other.kind, other.layout)
        are_arrays = find_runtime_array(self.layout) and find_runtime_array(other.layout)
        return bool(self.layout == other.layout or self.writable or other.writable or are_arrays)


class PassInputs(Struct):
    shaders: Sequence[Shader]
    bindings: dict[BindingKey, RunInput] = {}
    # For each of `shaders`, its push constants if it has any.
    push_constants: list[RunInput | None] = []
    spec_constants: list[dict[int, RunInput]] = []
    # The vertex attributes, ordered by location.
    attributes: list[tuple[InterfaceVariable, RunInput]] = []


class InputCollector:
    def __init__(self, configuration: RunConfiguration) -> None:
        self.inputs: dict[str, RunInput] = {}
        self._configuration = configuration
        self._shaders: list[Shader] = []

    def add_pass(self, index: int, shaders: Sequence[Shader]) -> PassInputs:
        result, bind = PassInputs(shaders), self._configuration.passes[index].bind
        parameter_names: list[str] = []

        def declare_input(shader: Shader, declaration: RunInput) -> RunInput:
            parameter_names.append(declaration.name)
            if key := find_key(declaration.name, bind):
                declaration.name = bind[key]
            return self._merge_input(shader, declaration)

        for shader in shaders:
            entry_point = shader.entry_point
            self._shaders.append(shader)
            for binding in shader.list_bindings():
                declaration = _convert_binding(binding)
                if (shared_input := result.bindings.get(binding.slot)) is None:
                    result.bindings[binding.slot] = declare_input(shader, declaration)
                elif shared_input.kind == declaration.kind:
                    shared_input.writable |= declaration.writable
                else:
                    raise UnsupportedRunError(f"binding {format_slot(binding.slot)} has two descriptor types")
            push_constants = None
            if block := entry_point.push_constants:
                name, layout = block.name or "push_constants", block.layout
                declaration = RunInput(name=name, kind="push-constants", type=layout.type, layout=layout)
                push_constants = declare_input(shader, declaration)
            result.push_constants.append(push_constants)
            result.spec_constants.append({})
            for constant in entry_point.spec_constants:
                declaration = RunInput(name=constant.name or str(constant.id), kind="spec-constant", type=constant.type)
                declaration.value = constant.default
                result.spec_constants[-1][constant.id] = declare_input(shader, declaration)
            for variable in list_located_variables(entry_point.inputs) if shader.stage == "vertex" else ():
                result.attributes.append((variable, declare_input(shader, _convert_attribute(variable))))
        for key in bind:
            if not find_key(key, parameter_names) and not self._is_unused_parameter(key, shaders):
                self.find_name(key, parameter_names, ("passes", index, "bind", key), "parameter")
        return result

    def assign_values(self, assumptions: list[str]) -> None:
        """Give each input its configured value. Raises InputError for a value without an input."""
        for key, value in self._configuration.inputs.items():
            if not find_key(key, self.inputs) and self._is_unused_parameter(key, self._shaders):
                assumptions.append(f"`{key}` is ignored, because no pass reads it")
                continue
            run_input = self.inputs[self.find_name(key, list(self.inputs), ("inputs", key), "input")]
            if run_input.path:
                raise self._configuration.create_error(("inputs", key), "is set twice, in different spellings")
            run_input.value, run_input.path = value, ("inputs", key)

    def _is_unused_parameter(self, key: str, shaders: Sequence[Shader]) -> bool:
        return any(
            find_key(key, list_names(shader.entry_point.name))
            for shader in shaders
            if (list_names := shader.module.list_parameter_names)
        )

    def find_name(self, key: str, names: Sequence[str], path: ValuePath, noun: str) -> str:
        if (name := find_key(key, names)) is None:
            expected = f"expected one of {', '.join(names)}" if names else f"they have no {noun}s"
            message = f"the entry points have no {noun} `{key}`; {expected}"
            raise self._configuration.create_error(path, message, suggest_name(key, names))
        return name

    def _merge_input(self, shader: Shader, declaration: RunInput) -> RunInput:
        if (shared_input := self.inputs.get(declaration.name)) and not shared_input.can_share(declaration):
            declaration.name = f"{shader.label}::{declaration.name}"
        shared_input = self.inputs.setdefault(declaration.name, declaration)
        if shared_input.kind == "vertex" and declaration.kind == "storage":
            shared_input.kind, shared_input.type, shared_input.layout = (
                declaration.kind,
                declaration.type,
                declaration.layout,
            )
        shared_input.writable |= declaration.writable
        shared_input.usages |= declaration.usages
        shared_input.image_format = shared_input.image_format or declaration.image_format
        shared_input.size_multiple = max(shared_input.size_multiple, declaration.size_multiple)
        return shared_input


def _convert_binding(binding: Binding) -> RunInput:
    name = binding.name or format_slot(binding.slot)
    if binding.descriptor_type not in _KINDS_AND_USAGES:
        raise UnsupportedRunError(f"`{name}` is a {binding.descriptor_type}, which the runner does not support")
    kind, usage = _KINDS_AND_USAGES[binding.descriptor_type]
    if binding.count is None or (binding.count > 1 and kind in BUFFER_KINDS):
        raise UnsupportedRunError(f"`{name}` is a descriptor array, which the runner does not support")
    return RunInput(
        name=name,
        kind=kind,
        type=binding.type,
        layout=binding.layout,
        writable=binding.access != "read",
        usages={usage},
        image_format=binding.image_format,
        size_multiple=binding.size_multiple,
    )


def _convert_attribute(variable: InterfaceVariable) -> RunInput:
    name = variable.name or f"location{variable.location}"
    if not (vector_type := parse_vector_type(variable.type)):
        raise UnsupportedRunError(
            f"the vertex input `{name}` is a {variable.type}; only scalars and vectors can be set"
        )
    scalar_type, count = vector_type
    element = TypeLayout(type=variable.type, size=count * int(scalar_type[1:]) // 8)
    layout = TypeLayout(type=f"[{variable.type}]", size=0, stride=element.size, element=element)
    return RunInput(name=name, kind="vertex", type=layout.type, layout=layout, usages={"VERTEX_BUFFER"})
