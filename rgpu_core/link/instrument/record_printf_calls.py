"""The instrumentation pass. It runs on a base module, so polyfills and retargeting also apply to the code it adds."""

import struct
from collections.abc import Iterator, Sequence

from rgpu_core.compile.model import BaseModule
from rgpu_core.link.analysis.instructions import get_storage_class
from rgpu_core.link.instrument.records import PANIC_COLOR, RecordedEntryPoint, Recorder, RecordSite
from rgpu_core.link.instrument.sites import PrintfCall, find_printf_calls, get_component_count
from rgpu_core.link.instrument.writers import CodeEmitter, RecordWriters
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import BuiltIn, Decoration, ExecutionModel, Op, StorageClass
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_result_id
from rgpu_core.spirv.sections import LINE_OPCODES
from rgpu_core.spirv.types import get_pointee_type, get_scalar_type

# The built-ins that identify an invocation, each with the number of components that are recorded.
_GLOBAL_ID = ((BuiltIn.GlobalInvocationId, 3),)
_COORDINATES = frozendict(
    {
        ExecutionModel.GLCompute: _GLOBAL_ID,
        ExecutionModel.TaskEXT: _GLOBAL_ID,
        ExecutionModel.MeshEXT: _GLOBAL_ID,
        ExecutionModel.Fragment: ((BuiltIn.FragCoord, 2),),
        ExecutionModel.Vertex: ((BuiltIn.VertexIndex, 1), (BuiltIn.InstanceIndex, 1)),
    }
)
_PROLOGUE_OPCODES = frozenset({Op.Function, Op.FunctionParameter, Op.Label, Op.Variable, *LINE_OPCODES})


def record_printf_calls(
    index: ModuleIndex, base_module: BaseModule, slot: tuple[int, int]
) -> tuple[Module, Recorder] | None:
    """Return a module that writes its panics and prints to the buffer at `slot`, or None if it has neither."""
    if not (calls := list(find_printf_calls(index, base_module))):
        return None
    calling_functions = {call.function_id for call in calls}
    entry_points = [
        entry_point
        for entry_point in index.entry_points
        if not calling_functions.isdisjoint(index.build_call_tree(entry_point.function))
    ]
    # rust-gpu inlines every function that can panic, so a panic's function is its entry point. Copies share a site.
    site_indices: dict[bool, dict[tuple[int, RecordSite], int]] = {True: {}, False: {}}
    for call in calls:
        indices = site_indices[call.is_panic]
        indices.setdefault((call.function_id, call.site), len(indices))
    recorder = Recorder(
        slot=slot,
        entry_points=tuple(
            RecordedEntryPoint(entry_point.name, sum(count for _, count in _COORDINATES.get(entry_point.model, ())))
            for entry_point in entry_points
        ),
        panic_sites=tuple(site for _, site in site_indices[True]),
        print_sites=tuple(site for _, site in site_indices[False]),
    )
    builder = ModuleBuilder(index)
    writers = RecordWriters(builder, recorder)
    entry_points_by_function = {entry_point.function: entry_point for entry_point in entry_points}
    replacements: dict[int, dict[int, list[Instruction]]] = {}
    for call in calls:
        emitter = CodeEmitter(builder)
        _emit_call(emitter, writers, call, site_indices[call.is_panic][call.function_id, call.site])
        if call.is_panic and (entry_point := entry_points_by_function.get(call.function_id)):
            _emit_panic_color(emitter, entry_point)
        replacements.setdefault(call.function_id, {})[call.result_id] = emitter.code
    bodies = dict(zip(index.functions, builder.sections.functions, strict=False))
    for function_id, code_by_id in replacements.items():
        bodies[function_id][:] = _replace_calls(bodies[function_id], code_by_id)
    for entry_point_index, entry_point in enumerate(entry_points):
        emitter = CodeEmitter(builder)
        values = [emitter.declare_constant(entry_point_index), *_emit_coordinates(emitter, entry_point)]
        values += [emitter.declare_constant(0)] * (len(writers.invocation_variables) - len(values))
        emitter.code += [(Op.Store, *pair) for pair in zip(writers.invocation_variables, values, strict=True)]
        body = bodies[entry_point.function]
        position = _find_first_statement(body)
        body[position:position] = emitter.code
    return builder.build_module(), recorder


def _replace_calls(body: Sequence[Instruction], code_by_id: dict[int, list[Instruction]]) -> list[Instruction]:
    output: list[Instruction] = []
    for instruction in body:
        if instruction[0] == Op.ExtInst and (code := code_by_id.get(get_result_id(instruction))):
            output += code
        else:
            output.append(instruction)
    return output


def _find_first_statement(body: Sequence[Instruction]) -> int:
    """Return the position after the variables of the first block. Debug instructions can precede a variable."""
    variable_positions = (position for position, code in enumerate(body) if code[0] == Op.Variable)
    start = max(variable_positions, default=0)
    return next(position for position in range(start, len(body)) if body[position][0] not in _PROLOGUE_OPCODES)


def _emit_call(emitter: CodeEmitter, writers: RecordWriters, call: PrintfCall, site_index: int) -> None:
    index = emitter.builder.index
    words: list[int] = []
    for argument_id in call.argument_ids:
        declaration = index.get_value_type(argument_id)
        for component in _emit_components(emitter, argument_id, declaration, get_component_count(declaration)):
            words += _emit_words(emitter, component, get_scalar_type(index, declaration))
    function_id = writers.declare_function(len(words), is_panic=call.is_panic)
    void_type, site = emitter.builder.declare_global(Op.TypeVoid), emitter.declare_constant(site_index)
    emitter.code.append((Op.FunctionCall, void_type, call.result_id, function_id, site, *words))


def _emit_components(emitter: CodeEmitter, value: int, declaration: Instruction, count: int) -> list[int]:
    """Return the first `count` components of the scalar or vector `value`, whose type is `declaration`."""
    match declaration:
        case (Op.TypeVector, _, component_type, *_):
            return [
                emitter.emit_value(Op.CompositeExtract, value, component, result_type=component_type)
                for component in range(count)
            ]
    return [value]


def _emit_words(emitter: CodeEmitter, value: int, scalar_type: Instruction) -> list[int]:
    """Convert a scalar to one `u32`, or to a low and a high `u32`."""
    builder = emitter.builder
    match scalar_type:
        case (Op.TypeBool, *_):
            return [emitter.emit_value(Op.Select, value, emitter.declare_constant(1), emitter.declare_constant(0))]
        case (Op.TypeInt, type_id, 64, *_):
            high = emitter.emit_value(Op.ShiftRightLogical, value, emitter.declare_constant(32), result_type=type_id)
            return [emitter.emit_value(Op.UConvert, half) for half in (value, high)]
        case (Op.TypeFloat, _, 64, *_):
            pair_type = builder.declare_global(Op.TypeVector, emitter.uint_type, 2)
            pair = emitter.emit_value(Op.Bitcast, value, result_type=pair_type)
            return [emitter.emit_value(Op.CompositeExtract, pair, component) for component in range(2)]
        case (Op.TypeInt, _, width, is_signed, *_) if width < 32:
            return [emitter.emit_value(Op.SConvert if is_signed else Op.UConvert, value)]
        case (Op.TypeFloat, _, width, *_) if width < 32:
            value = emitter.emit_value(Op.FConvert, value, result_type=builder.declare_global(Op.TypeFloat, 32))
        case (Op.TypeInt, _, _, 0, *_):
            return [value]
    return [emitter.emit_value(Op.Bitcast, value)]


def _emit_coordinates(emitter: CodeEmitter, entry_point: EntryPoint) -> Iterator[int]:
    for built_in, count in _COORDINATES.get(entry_point.model, ()):
        variable, declaration, scalar_type = _declare_built_in(emitter.builder, entry_point, built_in)
        value = emitter.emit_value(Op.Load, variable, result_type=get_result_id(declaration))
        for component in _emit_components(emitter, value, declaration, count):
            if built_in == BuiltIn.FragCoord:
                yield emitter.emit_value(Op.ConvertFToU, component)
            else:
                yield from _emit_words(emitter, component, scalar_type)


def _declare_built_in(
    builder: ModuleBuilder, entry_point: EntryPoint, built_in: int
) -> tuple[int, Instruction, Instruction]:
    """Return the variable, its type and its scalar type. The prune pass adds a new variable to the interface."""
    index = builder.index
    for variable in entry_point.interface:
        if index.get_decoration_value(variable, Decoration.BuiltIn) == built_in:
            declaration = get_pointee_type(index, variable)
            return variable, declaration, get_scalar_type(index, declaration)
    opcode, *operands = (Op.TypeFloat, 32) if built_in == BuiltIn.FragCoord else (Op.TypeInt, 32, 0)
    declaration = scalar_type = (opcode, scalar_id := builder.declare_global(opcode, *operands), *operands)
    if count := {BuiltIn.FragCoord: 4, BuiltIn.GlobalInvocationId: 3}.get(built_in):
        declaration = (Op.TypeVector, builder.declare_global(Op.TypeVector, scalar_id, count), scalar_id, count)
    pointer_type = builder.declare_global(Op.TypePointer, StorageClass.Input, get_result_id(declaration))
    variable = builder.add_global(Op.Variable, pointer_type, StorageClass.Input)
    builder.add_decoration(variable, Decoration.BuiltIn, built_in)
    return variable, declaration, scalar_type


def _emit_panic_color(emitter: CodeEmitter, entry_point: EntryPoint) -> None:
    """Mark the pixel: a panic returns from the entry point, which would leave the first color output undefined."""
    builder, index = emitter.builder, emitter.builder.index
    for variable in entry_point.interface if entry_point.model == ExecutionModel.Fragment else ():
        is_output = get_storage_class(index, variable) == StorageClass.Output
        if is_output and index.get_decoration_value(variable, Decoration.Location) == 0:
            declaration = get_pointee_type(index, variable)
            match get_scalar_type(index, declaration):
                case (Op.TypeFloat, float_type, 32):
                    all_bits = struct.unpack("<4I", struct.pack("<4f", *PANIC_COLOR))
                    color, *_ = components = [
                        builder.declare_global(Op.Constant, float_type, bits) for bits in all_bits
                    ]
                    if (count := get_component_count(declaration)) > 1:
                        vector_type = get_result_id(declaration)
                        color = builder.declare_global(Op.ConstantComposite, vector_type, *components[:count])
                    emitter.code.append((Op.Store, variable, color))
