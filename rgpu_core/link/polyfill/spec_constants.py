"""Moves specialization constant expressions on lowered integers into the functions that use them."""

from rgpu_core.link.polyfill.errors import LoweringError
from rgpu_core.link.polyfill.types import TypeMap
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Decoration, Op
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import collect_operand_ids, get_operand_ids, get_result_id, replace_ids
from rgpu_core.spirv.sections import LINE_OPCODES

_SPEC_CONSTANT_OPCODES = (Op.SpecConstant, Op.SpecConstantOp, Op.SpecConstantComposite)
_DEPENDENCY_REASON = "depends on a specialization constant expression with polyfilled integers"


def sink_spec_constants(types: TypeMap) -> Module:
    """The host still sets the 32-bit constants at the leaves of the expressions, and the driver folds the code."""
    index = types.index
    if not any(instruction[0] in _SPEC_CONSTANT_OPCODES for instruction in index.sections.globals):
        return index.module
    builder = ModuleBuilder(index)
    sections = builder.sections
    # Maps each moved constant to the function-level instruction that computes it.
    sunk_by_id: dict[int, Instruction] = {}
    affected_ids = set(types.widths)
    sections.globals = []
    for instruction in index.sections.globals:
        operand_ids = get_operand_ids(instruction, ())
        match instruction:
            case (Op.SpecConstantOp, type_id, result_id, opcode, *operands) if affected_ids.intersection(operand_ids):
                sunk_by_id[result_id] = (opcode, type_id, result_id, *operands)
            case (Op.SpecConstantComposite, type_id, result_id, *operands) if affected_ids.intersection(operand_ids):
                sunk_by_id[result_id] = (Op.CompositeConstruct, type_id, result_id, *operands)
            case (opcode, *_) if opcode != Op.ExtInst and not sunk_by_id.keys().isdisjoint(operand_ids):
                raise LoweringError(f"an array length or an initializer {_DEPENDENCY_REASON}", instruction)
            case (Op.SpecConstant, type_id, result_id, *literals) if type_id in types.widths:
                if (spec_id := index.get_decoration_value(result_id, Decoration.SpecId)) is not None:
                    size = types.get_shape(type_id).width // 8
                    reason = f"specialization constant {spec_id} has size {size} on the host; only size 4 is preserved"
                    raise LoweringError(reason, instruction)
                sections.globals.append((Op.Constant, type_id, result_id, *literals))
            case _:
                sections.globals.append(instruction)
        if get_result_id(instruction) in sunk_by_id or (operand_ids and operand_ids[0] in types.widths):
            affected_ids.add(get_result_id(instruction))

    built_ins = index.find_decorated_ids(Decoration.BuiltIn)
    if size_ids := sunk_by_id.keys() & (built_ins | collect_operand_ids(sections.execution_modes, ())):
        raise LoweringError(f"the workgroup size {_DEPENDENCY_REASON}", index.globals[min(size_ids)])
    for section in (sections.names, sections.annotations):
        section[:] = [(opcode, target, *operands) for opcode, target, *operands in section if target not in sunk_by_id]
    order = {result_id: position for position, result_id in enumerate(sunk_by_id)}
    for function in sections.functions:
        used_ids = sunk_by_id.keys() & collect_operand_ids(function, index.wide_selectors)
        if required_ids := sorted(sunk_by_id.keys() & index.find_reachable_globals(used_ids), key=order.__getitem__):
            _insert_expressions(function, [sunk_by_id[result_id] for result_id in required_ids], builder)
    return builder.build_module()


def _insert_expressions(function: list[Instruction], expressions: list[Instruction], builder: ModuleBuilder) -> None:
    """Insert `expressions` after the variables of `function`, with new result ids."""
    new_ids = {result_id: builder.allocate_id() for _, _, result_id, *_ in expressions}
    opcodes, wide_selectors = [instruction[0] for instruction in function], builder.index.wide_selectors
    start = 1 + max((i for i, opcode in enumerate(opcodes) if opcode == Op.Variable), default=opcodes.index(Op.Label))
    for instruction in function[:start]:
        if instruction[0] not in LINE_OPCODES and new_ids.keys() & get_operand_ids(instruction, wide_selectors):
            raise LoweringError(f"an initializer {_DEPENDENCY_REASON}", instruction)
    body = expressions + function[start:]
    function[start:] = [replace_ids(instruction, new_ids, wide_selectors) for instruction in body]
