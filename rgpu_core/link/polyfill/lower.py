"""The polyfill pass, which lowers all selected widths in one traversal of the module."""

from collections.abc import Collection

from rgpu_core.link.polyfill.buffers import BufferLowering
from rgpu_core.link.polyfill.declarations import DeclarationLowering
from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.functions import FunctionLowering
from rgpu_core.link.polyfill.spec_constants import sink_spec_constants
from rgpu_core.link.polyfill.types import TypeMap
from rgpu_core.link.polyfill.values import ValueCodec
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import OPCODES_WITH_RESULT_TYPE, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import get_operand_ids, get_result_type
lazy from rgpu_core.compile.model import BaseModule

# Invalid operands cause failed lookups and unpacking, zero strides and cyclic types. Other exceptions are bugs.
_INVALID_OPERAND_ERRORS = (LookupError, ValueError, ArithmeticError, RecursionError)
_RESULT_TYPE_INDEX = 1


def apply_polyfills(
    index: ModuleIndex,
    names: Collection[str],
    *,
    wide_instructions: bool,
    base_module: BaseModule | None,
    wgsl_layout: bool = False,
) -> Module:
    """Apply the polyfills in `names`, such as "int64". The caller must prune the result and update its capabilities.

    With `wgsl_layout`, every buffer that WGSL cannot declare with the same layout is also repacked as words.
    Raises BuildError, with a source location if the module has line information, if there is no exact lowering.
    """
    types = TypeMap(index, [int(name.removeprefix("int")) for name in names], wgsl_layout=wgsl_layout)
    if not types.widths:
        return index.module
    widths = set[int]().union(*types.widths.values())
    try:
        if (module := sink_spec_constants(types)) is not index.module:
            types = TypeMap(ModuleIndex(module), widths, wgsl_layout=wgsl_layout)
        return _lower_module(types, wide_instructions=wide_instructions)
    except LoweringError as error:
        operands = get_operand_ids(error.instruction, types.index.wide_selectors) if error.instruction else ()
        type_ids = (get_result_type(types.index.definitions[operand]) or operand for operand in operands)
        used_widths = {width for type_id in type_ids for width in types.widths.get(type_id, ())}
        raise error.to_build_error(used_widths or widths, types.index, base_module) from None
    except _INVALID_OPERAND_ERRORS as error:
        raise index.create_error("cannot polyfill a module that is not valid SPIR-V; run spirv-val") from error


def _lower_module(types: TypeMap, *, wide_instructions: bool) -> Module:
    index = types.index
    for annotation in index.sections.annotations:
        if annotation[0] == Op.DecorationGroup:
            raise LoweringError("remove decoration groups with `spirv-opt --flatten-decorations`", annotation)
    # The types that contain a lowered width, and the values of those types.
    affected_ids = set(types.widths)
    for result_id, instruction in index.definitions.items():
        if instruction[_RESULT_TYPE_INDEX] in types.widths and instruction[0] in OPCODES_WITH_RESULT_TYPE:
            affected_ids.add(result_id)

    emitter = InstructionEmitter(builder := ModuleBuilder(index), wide_instructions=wide_instructions)
    declarations = DeclarationLowering(emitter, types, affected_ids)
    declarations.lower_globals()
    values = ValueCodec(emitter, types)
    buffers = BufferLowering(values, declarations.packed_buffers)
    functions = FunctionLowering(values, buffers, affected_ids)
    builder.sections.functions = [*map(functions.lower_function, index.functions.values()), *emitter.helper_functions]
    derived_pointers = buffers.pointers.keys() - declarations.packed_buffers.keys()
    declarations.prune_annotations(types.replacements.keys() | derived_pointers)
    return builder.build_module()
