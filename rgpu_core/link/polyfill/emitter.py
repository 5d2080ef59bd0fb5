"""Emits the instructions that replace one original instruction, and the helper functions that they call."""

from collections.abc import Callable
from functools import cached_property

from rgpu_core.link.polyfill.markers import get_polyfill_file_name
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import OPCODES_WITH_RESULT_TYPE, FunctionControl, Op
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import encode_string


class InstructionEmitter:
    def __init__(self, builder: ModuleBuilder, *, wide_instructions: bool) -> None:
        self.builder = builder
        self.wide_instructions = wide_instructions
        self.output: list[Instruction] = []
        self.helper_functions: list[list[Instruction]] = []
        self._has_lines = Op.Line in builder.index.opcodes
        self._constants: dict[int, int] = {}
        self._helper_ids: dict[str, int] = {}
        self._line_markers: dict[int, Instruction] = {}

    @cached_property
    def uint_type(self) -> int:
        return self.builder.declare_uint_type()

    @cached_property
    def sint_type(self) -> int:
        return self.builder.declare_global(Op.TypeInt, 32, 1)

    @cached_property
    def bool_type(self) -> int:
        return self.builder.declare_global(Op.TypeBool)

    @cached_property
    def uvec2_type(self) -> int:
        return self.declare_word_type(signed=False, lane_count=2)

    @cached_property
    def word_pair_type(self) -> int:
        """The result type of OpIAddCarry, OpISubBorrow and OpUMulExtended."""
        return self.builder.declare_global(Op.TypeStruct, self.uint_type, self.uint_type)

    @cached_property
    def glsl_import(self) -> int:
        return self.builder.import_instruction_set()

    def declare_vector_type(self, scalar_type: int, lane_count: int) -> int:
        return scalar_type if lane_count == 1 else self.builder.declare_global(Op.TypeVector, scalar_type, lane_count)

    def declare_word_type(self, signed: bool, lane_count: int = 1) -> int:
        return self.declare_vector_type(self.sint_type if signed else self.uint_type, lane_count)

    def declare_constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self.builder.declare_uint_constant(value)
        return self._constants[value]

    def emit(self, opcode: int, result_type: int, *operands: int) -> int:
        result_id = self.builder.allocate_id()
        self.output.append((opcode, result_type, result_id, *operands))
        return result_id

    def bind_result(self, result_id: int, result_type: int, value: int) -> None:
        """Define `result_id` as `value`. This may rename `value`, so it must not be used afterwards."""
        match self.output and self.output[-1]:
            case (opcode, _, last_id, *operands) if last_id == value and opcode in OPCODES_WITH_RESULT_TYPE:
                self.output[-1] = (opcode, result_type, result_id, *operands)
            case _:
                self.output.append((Op.CopyObject, result_type, result_id, value))

    def call_helper(self, name: str, result_type: int, emit_body: Callable[..., int], *arguments: int) -> int:
        """Call a function of 64-bit `arguments`. On first use, `emit_body` emits it from its parameter ids."""
        if name not in self._helper_ids:
            caller_output, self.output = self.output, []
            signature = self.builder.declare_global(Op.TypeFunction, result_type, *[self.uvec2_type] * len(arguments))
            self._helper_ids[name] = self.emit(Op.Function, result_type, FunctionControl.Const, signature)
            parameters = [self.emit(Op.FunctionParameter, self.uvec2_type) for _ in arguments]
            self.output += [(Op.Label, self.builder.allocate_id()), *self.get_line_marker(64)]
            epilogue = [(Op.ReturnValue, emit_body(*parameters)), (Op.FunctionEnd,)]
            self.helper_functions.append([*self.get_line_marker(64), *self.output, *epilogue])
            if self._has_lines:
                self.builder.add_name(self._helper_ids[name], f"polyfill::{name}")
            self.output = caller_output
        return self.emit(Op.FunctionCall, result_type, self._helper_ids[name], *arguments)

    def get_line_marker(self, width: int) -> list[Instruction]:
        """Return the OpLine that marks polyfill code, or nothing if the module has no line information."""
        if not self._has_lines:
            return []
        if width not in self._line_markers:
            file_id = self.builder.allocate_id()
            self.builder.sections.sources.insert(0, (Op.String, file_id, *encode_string(get_polyfill_file_name(width))))
            self._line_markers[width] = (Op.Line, file_id, 1, 0)
        return [self._line_markers[width]]
