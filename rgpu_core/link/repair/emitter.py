"""Generates SPIR-V functions from Python expressions over scalar `Value`s."""

import functools
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Decoration, Glsl, Op, StorageClass
from rgpu_core.spirv.module import Instruction

type Operand = Value | float
type Operation = Callable[..., Value]

_NO_CONTROL = 0


class ScalarType(Struct, frozen=True):
    name: str
    declaration: tuple[int, ...]
    # The `struct` format of a constant.
    format: str = ""


BOOL = ScalarType("bool", (Op.TypeBool,))
U32, I32 = ScalarType("u32", (Op.TypeInt, 32, 0), "<I"), ScalarType("i32", (Op.TypeInt, 32, 1), "<i")
F32, F64 = ScalarType("f32", (Op.TypeFloat, 32), "<f"), ScalarType("f64", (Op.TypeFloat, 64), "<d")

# The opcodes for a float, `u32`, `i32` and `bool` operand.
_OPCODES: dict[str, tuple[int, ...]] = {
    "+": (Op.FAdd, Op.IAdd, Op.IAdd),
    "-": (Op.FSub, Op.ISub, Op.ISub),
    "*": (Op.FMul, Op.IMul, Op.IMul),
    "/": (Op.FDiv,),
    "<": (Op.FOrdLessThan, Op.ULessThan, Op.SLessThan),
    "<=": (Op.FOrdLessThanEqual, Op.ULessThanEqual, Op.SLessThanEqual),
    "==": (Op.FOrdEqual, Op.IEqual, Op.IEqual),
    "&": (Op.Nop, Op.BitwiseAnd, Op.BitwiseAnd, Op.LogicalAnd),
    "|": (Op.Nop, Op.BitwiseOr, Op.BitwiseOr, Op.LogicalOr),
    "<<": (Op.Nop, Op.ShiftLeftLogical, Op.ShiftLeftLogical),
    ">>": (Op.Nop, Op.ShiftRightLogical, Op.ShiftRightArithmetic),
}
_OPCODE_COLUMNS = {F32: 0, F64: 0, U32: 1, I32: 2, BOOL: 3}
_CONVERSIONS = {(F32, F64): Op.FConvert, (F64, F32): Op.FConvert}
_CONVERSIONS |= {(I32, float_type): Op.ConvertSToF for float_type in (F32, F64)}
_CONVERSIONS |= {(float_type, I32): Op.ConvertFToS for float_type in (F32, F64)}


def _define_operator(symbol: str, *, is_swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def apply_operator(value: Value, other: Operand) -> Value:
        operands = [value, value.coerce(other)]
        result_type = BOOL if symbol in ("<", "<=", "==") else value.type
        opcode = _OPCODES[symbol][_OPCODE_COLUMNS[value.type]]
        return value.emitter.emit(opcode, result_type, *(operands[::-1] if is_swapped else operands))

    return apply_operator


class Value:
    """A scalar in the function being generated. Each operator appends an instruction to that function."""

    def __init__(self, emitter: Emitter, scalar_type: ScalarType, value_id: int, constant: float | None = None) -> None:
        self.emitter, self.type, self.id = emitter, scalar_type, value_id
        # The value, if it is known at link time.
        self.constant = constant

    __add__, __radd__ = _define_operator("+"), _define_operator("+", is_swapped=True)
    __sub__, __rsub__ = _define_operator("-"), _define_operator("-", is_swapped=True)
    __mul__, __rmul__ = _define_operator("*"), _define_operator("*", is_swapped=True)
    __truediv__, __rtruediv__ = _define_operator("/"), _define_operator("/", is_swapped=True)
    __lt__, __gt__ = _define_operator("<"), _define_operator("<", is_swapped=True)
    __le__, __ge__ = _define_operator("<="), _define_operator("<=", is_swapped=True)
    __and__, __or__ = _define_operator("&"), _define_operator("|")
    __lshift__, __rshift__ = _define_operator("<<"), _define_operator(">>")
    equals = _define_operator("==")

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth value; use `select` or `Emitter.branch_if`")

    def __invert__(self) -> Value:
        return self.emitter.emit(Op.LogicalNot, BOOL, self)

    def __neg__(self) -> Value:
        return self.emitter.emit(Op.SNegate if self.type is I32 else Op.FNegate, self.type, self)

    def __abs__(self) -> Value:
        return self.apply_glsl(Glsl.FAbs)

    def load_id(self) -> int:
        return self.id

    def coerce(self, operand: Operand) -> Value:
        """Convert a Python number to a constant of this value's type."""
        return operand if isinstance(operand, Value) else self.emitter.create_constant(self.type, operand)

    def apply_glsl(self, number: int, *others: Operand) -> Value:
        instruction_set = self.emitter.builder.import_instruction_set()
        return self.emitter.emit(Op.ExtInst, self.type, instruction_set, number, self, *map(self.coerce, others))

    def convert(self, destination: ScalarType) -> Value:
        if destination is self.type:
            return self
        return self.emitter.emit(_CONVERSIONS[self.type, destination], destination, self)

    def bitcast(self, destination: ScalarType) -> Value:
        return self.emitter.emit(Op.Bitcast, destination, self)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """At least one alternative must be a `Value`, which determines the type."""
        typed = next(operand for operand in (if_true, if_false) if isinstance(operand, Value))
        return self.emitter.emit(Op.Select, typed.type, self, typed.coerce(if_true), typed.coerce(if_false))


class Variable(Value):
    """A mutable local. Each use loads its current value."""

    def load_id(self) -> int:
        return self.emitter.emit(Op.Load, self.type, self.id).id

    def store(self, operand: Operand) -> None:
        self.emitter.code.append((Op.Store, self.id, self.coerce(operand).load_id()))


class Emitter:
    """Collects the instructions of one generated function, or those that replace one instruction."""

    def __init__(self, builder: ModuleBuilder, function_ids: dict[object, tuple[int, ScalarType]]) -> None:
        self.builder = builder
        # The generated functions and their result types, shared by all emitters of a module.
        self.function_ids = function_ids
        self.code: list[Instruction] = []
        self.variables: list[Instruction] = []
        self._is_exact = False

    def declare_type(self, scalar_type: ScalarType) -> int:
        return self.builder.declare_global(*scalar_type.declaration)

    def create_constant(self, scalar_type: ScalarType, number: float) -> Value:
        data = struct.pack(scalar_type.format, number)
        words = struct.unpack(f"<{len(data) // 4}I", data)
        constant_id = self.builder.declare_global(Op.Constant, self.declare_type(scalar_type), *words)
        return Value(self, scalar_type, constant_id, number)

    def emit(self, opcode: int, result_type: ScalarType, *operands: Value | int) -> Value:
        """An `int` in `operands` is an id or a literal."""
        words = [operand.load_id() if isinstance(operand, Value) else operand for operand in operands]
        result = self.builder.allocate_id()
        self.code.append((opcode, self.declare_type(result_type), result, *words))
        if self._is_exact and opcode in (Op.FAdd, Op.FSub, Op.FMul):
            self.builder.add_decoration(result, Decoration.NoContraction)
        return Value(self, result_type, result)

    def create_variable(self, initial_value: Value) -> Variable:
        pointee = self.declare_type(initial_value.type)
        pointer_type = self.builder.declare_global(Op.TypePointer, StorageClass.Function, pointee)
        variable = Variable(self, initial_value.type, self.builder.allocate_id())
        self.variables.append((Op.Variable, pointer_type, variable.id, StorageClass.Function))
        variable.store(initial_value)
        return variable

    @contextmanager
    def forbid_reassociation(self) -> Iterator[None]:
        """Neither spirv-opt nor the driver may reorder or fuse the arithmetic in the `with` block."""
        self._is_exact = True
        yield
        self._is_exact = False

    @contextmanager
    def branch_if(self, condition: Value) -> Iterator[None]:
        condition_id, body, merge = condition.load_id(), self.builder.allocate_id(), self.builder.allocate_id()
        self.code += [(Op.SelectionMerge, merge, _NO_CONTROL), (Op.BranchConditional, condition_id, body, merge)]
        self.code.append((Op.Label, body))
        yield
        self.code += [(Op.Branch, merge), (Op.Label, merge)]

    @contextmanager
    def loop_while(self, emit_condition: Callable[[], Value]) -> Iterator[None]:
        header, test, body, latch, merge = (self.builder.allocate_id() for _ in range(5))
        self.code += [(Op.Branch, header), (Op.Label, header), (Op.LoopMerge, merge, latch, _NO_CONTROL)]
        self.code += [(Op.Branch, test), (Op.Label, test)]
        condition_id = emit_condition().load_id()
        self.code += [(Op.BranchConditional, condition_id, body, merge), (Op.Label, body)]
        yield
        self.code += [(Op.Branch, latch), (Op.Label, latch), (Op.Branch, header), (Op.Label, merge)]


def define_function(emit_body: Operation) -> Operation:
    """Decorator: generate `emit_body` once for each module and signature, and call it.

    Required for variables and control flow, because the blocks of the module's own functions are not split.
    """

    @functools.wraps(emit_body)
    def emit_call(first: Value, *others: Value) -> Value:
        emitter, key = first.emitter, (emit_body, first.type, *(value.type for value in others))
        if key not in emitter.function_ids:
            emitter.function_ids[key] = _generate_function(emitter, emit_body, (first, *others))
        function_id, result_type = emitter.function_ids[key]
        return emitter.emit(Op.FunctionCall, result_type, function_id, first, *others)

    return emit_call


def _generate_function(caller: Emitter, emit_body: Operation, arguments: tuple[Value, ...]) -> tuple[int, ScalarType]:
    builder, emitter = caller.builder, Emitter(caller.builder, caller.function_ids)
    parameters = [Value(emitter, argument.type, builder.allocate_id()) for argument in arguments]
    result = emit_body(*parameters)
    result_id, function_id = result.load_id(), builder.allocate_id()
    result_type, *parameter_types = (emitter.declare_type(value.type) for value in (result, *parameters))
    function_type = builder.declare_global(Op.TypeFunction, result_type, *parameter_types)
    body: list[Instruction] = [(Op.Function, result_type, function_id, _NO_CONTROL, function_type)]
    body += [(Op.FunctionParameter, emitter.declare_type(value.type), value.id) for value in parameters]
    body += [(Op.Label, builder.allocate_id()), *emitter.variables, *emitter.code]
    builder.sections.functions.append([*body, (Op.ReturnValue, result_id), (Op.FunctionEnd,)])
    builder.add_name(function_id, f"rgpu::{result.type.name}::{emit_body.__name__.lstrip('_').removeprefix('emit_')}")
    return function_id, result.type
