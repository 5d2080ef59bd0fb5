"""Generates the other stage of a graphics pipeline, so that a vertex or fragment entry point is measured on its own.

Drivers optimize across stages: they remove unread outputs and propagate constant ones. The generated fragment shader
therefore reads every output, and the generated vertex shader gives every input a distinct, variable value.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import count, product
from math import prod
from typing import NamedTuple

from rgpu_core.gpu.pipelines import list_located_variables
from rgpu_core.inspect.model import EntryPointInfo, InterfaceVariable
from rgpu_core.spirv.builder import ModuleBuilder, encode_capability, encode_entry_point, encode_extension
from rgpu_core.spirv.grammar import (
    BuiltIn,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    MemoryModel,
    Op,
    StorageClass,
)
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module

_LOGICAL_ADDRESSING = 0
_CONVERSION_OPCODES = {"f": Op.FConvert, "u": Op.UConvert, "i": Op.SConvert}
_CAPABILITIES = {"f64": "Float64", "u64": "Int64", "i64": "Int64"}
_CAPABILITIES |= dict.fromkeys(("f16", "u16", "i16"), "StorageInputOutput16")
_INTERPOLATION_DECORATIONS = ("Flat", "NoPerspective", "Centroid")
# Four components in each of 64 locations, which is twice the limit of current devices.
_MAX_SCALAR_COUNT = 256


class UnsupportedInterfaceError(Exception):
    """No companion stage can be generated for an interface variable."""


class _InterfaceType(NamedTuple):
    """A scalar, and the opcodes and lengths of the composite types around it, outermost first."""

    scalar: str
    dimensions: tuple[tuple[int, int], ...]


def create_companion_stage(entry_point: EntryPointInfo) -> tuple[bytes, EntryPointInfo]:
    """Return the fragment shader for a vertex `entry_point`, or the vertex shader for a fragment `entry_point`."""
    builder = _StageBuilder()
    if entry_point.execution_model == "Vertex":
        builder.read_inputs(list_located_variables(entry_point.outputs))
        output = InterfaceVariable(name="color", type="f32", location=0)
        info = EntryPointInfo(name="main", execution_model="Fragment", id=0, outputs=(output,))
    else:
        builder.write_outputs(list_located_variables(entry_point.inputs))
        info = EntryPointInfo(name="main", execution_model="Vertex", id=0)
    return builder.encode_module(getattr(ExecutionModel, info.execution_model)), info


def _parse_type(variable: InterfaceVariable) -> _InterfaceType:
    name, dimensions = variable.type, list[tuple[int, int]]()
    while match := re.fullmatch(r"\[(.+); (\d+)\]", name):
        name = match[1]
        dimensions.append((Op.TypeArray, int(match[2])))
    if match := re.fullmatch(r"mat(\d)x(\d)<(\w+)>", name):
        name = f"vec{match[2]}<{match[3]}>"
        dimensions.append((Op.TypeMatrix, int(match[1])))
    if match := re.fullmatch(r"vec(\d)<(\w+)>", name):
        name = match[2]
        dimensions.append((Op.TypeVector, int(match[1])))
    if not re.fullmatch(r"[fui](16|32|64)", name) or prod(length for _, length in dimensions) > _MAX_SCALAR_COUNT:
        raise UnsupportedInterfaceError(f"cannot generate the other stage for a variable of type {variable.type}")
    return _InterfaceType(name, tuple(dimensions))


class _StageBuilder:
    def __init__(self) -> None:
        header = [encode_capability("Shader"), (Op.MemoryModel, _LOGICAL_ADDRESSING, MemoryModel.GLSL450)]
        module = Module(name="the companion stage", version=(1, 0), generator=0, bound=1, instructions=header)
        self._builder = ModuleBuilder(ModuleIndex(module))
        self._body: list[Instruction] = []
        self._interface: list[int] = []
        self._capabilities: set[str] = set()
        self._uint_type, self._float_type = self._declare_scalar("u32"), self._declare_scalar("f32")

    def write_outputs(self, variables: Sequence[InterfaceVariable]) -> None:
        index = self._load_built_in(self._uint_type, BuiltIn.VertexIndex)
        position_type = _InterfaceType("f32", ((Op.TypeVector, 4),))
        position = self._declare_variable(StorageClass.Output, self._declare_type(*position_type))
        self._builder.add_decoration(position, Decoration.BuiltIn, BuiltIn.Position)
        outputs = [(self._declare_located_variable(StorageClass.Output, item), _parse_type(item)) for item in variables]
        offsets = map(self._builder.declare_uint_constant, count(1))
        for variable_id, (scalar, dimensions) in ((position, position_type), *outputs):
            for pointer in self._access_components(StorageClass.Output, variable_id, scalar, dimensions):
                value = self._emit_value(Op.IAdd, self._uint_type, index, next(offsets))
                if scalar[0] != "u":
                    value = self._emit_value(Op.Bitcast, self._declare_scalar(f"{scalar[0]}32"), value)
                self._body.append((Op.Store, pointer, self._convert_width(value, scalar, scalar)))

    def read_inputs(self, variables: Sequence[InterfaceVariable]) -> None:
        """The result depends on the pixel before any input, so the driver cannot move it to the vertex shader."""
        coordinates = self._load_built_in(self._declare_type("f32", [(Op.TypeVector, 4)]), BuiltIn.FragCoord)
        x = self._emit_value(Op.CompositeExtract, self._float_type, coordinates, 0)
        checksum = self._emit_value(Op.Bitcast, self._uint_type, x)
        for variable in variables:
            scalar, dimensions = _parse_type(variable)
            variable_id = self._declare_located_variable(StorageClass.Input, variable)
            is_flat = scalar not in ("f16", "f32")
            for name in _INTERPOLATION_DECORATIONS:
                if name in variable.decorations or (name == "Flat" and is_flat):
                    self._builder.add_decoration(variable_id, getattr(Decoration, name))
            for pointer in self._access_components(StorageClass.Input, variable_id, scalar, dimensions):
                component = self._emit_value(Op.Load, self._declare_scalar(scalar), pointer)
                bits = self._convert_width(component, scalar, f"{scalar[0]}32")
                bits = self._emit_value(Op.Bitcast, self._uint_type, bits) if scalar[0] != "u" else bits
                square = self._emit_value(Op.IMul, self._uint_type, checksum, checksum)
                checksum = self._emit_value(Op.BitwiseXor, self._uint_type, square, bits)
        output = self._declare_variable(StorageClass.Output, self._float_type)
        self._builder.add_decoration(output, Decoration.Location, 0)
        self._body.append((Op.Store, output, self._emit_value(Op.Bitcast, self._float_type, checksum)))

    def encode_module(self, execution_model: int) -> bytes:
        builder, sections = self._builder, self._builder.sections
        void_type, function_id = builder.declare_global(Op.TypeVoid), builder.allocate_id()
        declaration = (Op.Function, void_type, function_id, 0, builder.declare_global(Op.TypeFunction, void_type))
        function = [declaration, (Op.Label, builder.allocate_id()), *self._body, (Op.Return,), (Op.FunctionEnd,)]
        sections.capabilities += map(encode_capability, sorted(self._capabilities))
        if "StorageInputOutput16" in self._capabilities:
            sections.extensions.append(encode_extension("SPV_KHR_16bit_storage"))
        sections.entry_points.append(encode_entry_point(execution_model, function_id, "main", self._interface))
        if execution_model == ExecutionModel.Fragment:
            sections.execution_modes.append((Op.ExecutionMode, function_id, ExecutionMode.OriginUpperLeft))
        module = builder.build_module()
        return module.replace_instructions([*module.instructions, *function]).to_bytes()

    def _access_components(
        self, storage_class: int, variable_id: int, scalar: str, dimensions: Sequence[tuple[int, int]]
    ) -> Iterator[int]:
        """Yield a pointer to each scalar. A 16-bit composite value would require an arithmetic capability."""
        pointer_type = self._builder.declare_global(Op.TypePointer, storage_class, self._declare_scalar(scalar))
        for indices in product(*(range(length) for _, length in dimensions)):
            index_ids = map(self._builder.declare_uint_constant, indices)
            yield self._emit_value(Op.AccessChain, pointer_type, variable_id, *index_ids) if indices else variable_id

    def _convert_width(self, value: int, scalar: str, result_scalar: str) -> int:
        """Convert between `scalar` and the 32-bit type of its kind. `result_scalar` is one of the two."""
        if scalar.endswith("32"):
            return value
        return self._emit_value(_CONVERSION_OPCODES[scalar[0]], self._declare_scalar(result_scalar), value)

    def _emit_value(self, opcode: int, type_id: int, *operands: int) -> int:
        self._body.append((opcode, type_id, result_id := self._builder.allocate_id(), *operands))
        return result_id

    def _load_built_in(self, type_id: int, built_in: int) -> int:
        variable_id = self._declare_variable(StorageClass.Input, type_id)
        self._builder.add_decoration(variable_id, Decoration.BuiltIn, built_in)
        return self._emit_value(Op.Load, type_id, variable_id)

    def _declare_scalar(self, scalar: str) -> int:
        if scalar in _CAPABILITIES:
            self._capabilities.add(_CAPABILITIES[scalar])
        kind, width = scalar[0], int(scalar[1:])
        operands = (Op.TypeFloat, width) if kind == "f" else (Op.TypeInt, width, int(kind == "i"))
        return self._builder.declare_global(*operands)

    def _declare_type(self, scalar: str, dimensions: Sequence[tuple[int, int]]) -> int:
        type_id = self._declare_scalar(scalar)
        for opcode, length in reversed(dimensions):
            operand = self._builder.declare_uint_constant(length) if opcode == Op.TypeArray else length
            type_id = self._builder.declare_global(opcode, type_id, operand)
        return type_id

    def _declare_variable(self, storage_class: int, type_id: int) -> int:
        pointer_type = self._builder.declare_global(Op.TypePointer, storage_class, type_id)
        self._interface.append(variable_id := self._builder.add_global(Op.Variable, pointer_type, storage_class))
        return variable_id

    def _declare_located_variable(self, storage_class: int, variable: InterfaceVariable) -> int:
        variable_id = self._declare_variable(storage_class, self._declare_type(*_parse_type(variable)))
        location, component = variable.slot
        self._builder.add_decoration(variable_id, Decoration.Location, location)
        if component:
            self._builder.add_decoration(variable_id, Decoration.Component, component)
        return variable_id
