"""Reflection of a shader stage's inputs, outputs and execution modes."""

from rgpu_core.inspect.model import ExecutionModeInfo, InterfaceVariable
from rgpu_core.inspect.types import TypeReflector
from rgpu_core.spirv.constants import COMPOSITE_CONSTANT_OPCODES
from rgpu_core.spirv.grammar import BuiltIn, Decoration, ExecutionModel, Op, get_enumerant_name
from rgpu_core.spirv.index import Decorations, EntryPoint, ModuleIndex
from rgpu_core.spirv.types import unwrap_array_type

_QUALIFIERS = (
    *(Decoration.Flat, Decoration.NoPerspective, Decoration.Centroid, Decoration.Sample, Decoration.Patch),
    *(Decoration.Invariant, Decoration.PerPrimitiveEXT, Decoration.PerVertexKHR),
)
_WORKGROUP_MODELS = (
    *(ExecutionModel.GLCompute, ExecutionModel.Kernel, ExecutionModel.TaskNV, ExecutionModel.MeshNV),
    *(ExecutionModel.TaskEXT, ExecutionModel.MeshEXT),
)


def read_interface_variable(index: ModuleIndex, types: TypeReflector, variable_id: int) -> list[InterfaceVariable]:
    """Return the variable, or its members if each member has a Location or BuiltIn decoration."""
    if (type_id := types.get_variable_type(index.variables[variable_id])) is None:
        return []
    name, decorations = index.names.get(variable_id, ""), index.get_decorations(variable_id)
    # A stage that reads several vertices declares an array of the block.
    (opcode, block_id, *member_type_ids), _ = unwrap_array_type(index, type_id)
    members = range(len(member_type_ids) if opcode == Op.TypeStruct else 0)
    slot_decorations = (Decoration.BuiltIn, Decoration.Location)
    if not members or not all(index.get_decorations(block_id, member).keys() & slot_decorations for member in members):
        return [_create_variable(name, types.format_name(type_id), decorations)]
    return [
        _create_variable(
            ".".join(filter(None, (name, index.member_names.get((block_id, member))))),
            types.format_name(member_type_id),
            {**decorations, **index.get_decorations(block_id, member)},
        )
        for member, member_type_id in enumerate(member_type_ids)
    ]


def _create_variable(name: str, type_name: str, decorations: Decorations) -> InterfaceVariable:
    location, component, built_in = (
        next(iter(decorations.get(decoration, ())), None)
        for decoration in (Decoration.Location, Decoration.Component, Decoration.BuiltIn)
    )
    qualifiers = (qualifier for qualifier in _QUALIFIERS if qualifier in decorations)
    return InterfaceVariable(
        name=name,
        type=type_name,
        location=location,
        component=component,
        built_in=None if built_in is None else get_enumerant_name("BuiltIn", built_in),
        decorations=tuple(get_enumerant_name("Decoration", qualifier) for qualifier in qualifiers),
    )


def read_execution_modes(types: TypeReflector, entry_point: EntryPoint) -> tuple[ExecutionModeInfo, ...]:
    return tuple(
        ExecutionModeInfo(
            get_enumerant_name("ExecutionMode", mode),
            tuple(map(types.size_constants.get, operands)) if opcode == Op.ExecutionModeId else tuple(operands),
        )
        for opcode, _, mode, *operands in entry_point.modes
    )


def find_workgroup_size_constant(index: ModuleIndex) -> int | None:
    """Return the id of the WorkgroupSize built-in constant, which overrides every entry point's execution mode."""
    for annotation in index.sections.annotations:
        match annotation:
            case (Op.Decorate, target, Decoration.BuiltIn, BuiltIn.WorkgroupSize):
                if index.definitions[target][0] in COMPOSITE_CONSTANT_OPCODES:
                    return target
    return None


def read_workgroup_size(
    index: ModuleIndex, types: TypeReflector, entry_point: EntryPoint, constant_id: int | None
) -> tuple[int, int, int] | None:
    """`constant_id` is the result of `find_workgroup_size_constant`."""
    if entry_point.model not in _WORKGROUP_MODELS:
        return None
    modes = read_execution_modes(types, entry_point)
    size = next((mode.operands for mode in modes if mode.name in ("LocalSize", "LocalSizeId")), ())
    if constant_id is not None:
        _, _, _, *component_ids = index.definitions[constant_id]
        size = tuple(map(types.size_constants.get, component_ids))
    match size:
        case (int(x), int(y), int(z)):
            return x, y, z
    return None
