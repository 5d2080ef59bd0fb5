"""Builds a kernel in SPIR-V assembly and computes the expected result of each instruction in Python."""

import struct
from typing import NamedTuple

from rgpu_core.gpu.model import Dispatch

WORKGROUP_SIZE = 64
_PREAMBLE = """
OpCapability Shader
OpCapability Int8
OpCapability Int16
OpCapability Int64
OpCapability Float16
OpCapability Float64
%glsl = OpExtInstImport "GLSL.std.450"
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %id
OpExecutionMode %main LocalSize 64 1 1
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %array ArrayStride 8
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %inputs DescriptorSet 0
OpDecorate %inputs Binding 0
OpDecorate %results DescriptorSet 0
OpDecorate %results Binding 1
"""
_MAIN_PROLOGUE = """
%void = OpTypeVoid
%signature = OpTypeFunction %void
%array = OpTypeRuntimeArray %u64
%block = OpTypeStruct %array
%block_pointer = OpTypePointer StorageBuffer %block
%u64_pointer = OpTypePointer StorageBuffer %u64
%id_pointer = OpTypePointer Input %u32x3
%id = OpVariable %id_pointer Input
%inputs = OpVariable %block_pointer StorageBuffer
%results = OpVariable %block_pointer StorageBuffer
%main = OpFunction %void None %signature
%entry = OpLabel
%ids = OpLoad %u32x3 %id
%row = OpCompositeExtract %u32 %ids 0
"""


class NumericType(NamedTuple):
    # "u", "i", "f" or "b".
    kind: str
    width: int
    lane_count: int = 1

    def __str__(self):
        return f"{self.kind}{self.width}" + f"x{self.lane_count}" * (self.lane_count > 1)

    def replace(self, **changes):
        return self._replace(**changes)

    def to_signed(self, bits):
        return bits - (bits >> self.width - 1 << self.width)


U32, U64 = NumericType("u", 32), NumericType("u", 64)


class KernelValue(NamedTuple):
    id: str
    type: NumericType
    # The expected bits, indexed by lane and then by row.
    lanes: list


class KernelBuilder:
    """The kernel runs one invocation per row. A row has three 64-bit operands."""

    def __init__(self, rows):
        self.rows = rows
        self._globals = {}
        self._instructions = []
        self._results = []
        self.declare_type(U64)
        self.declare_type(U32.replace(lane_count=3))
        self.operands = [
            KernelValue(self.emit("Load", U64, self._emit_element_pointer("%inputs", index)), U64, [list(column)])
            for index, column in enumerate(zip(*rows, strict=True))
        ]

    def declare_global(self, text, name=None):
        return self._globals.setdefault(text, name or f"%g{len(self._globals)}")

    def declare_type(self, value_type):
        if isinstance(value_type, str):
            return value_type
        if value_type.lane_count > 1:
            return self.declare_global(
                f"OpTypeVector {self.declare_type(value_type.replace(lane_count=1))} {value_type.lane_count}",
                f"%{value_type}",
            )
        templates = {"u": "OpTypeInt {} 0", "i": "OpTypeInt {} 1", "f": "OpTypeFloat {}", "b": "OpTypeBool"}
        return self.declare_global(templates[value_type.kind].format(value_type.width), f"%{value_type}")

    def declare_constant(self, value_type, number):
        bits = encode_float(number, value_type.width) if value_type.kind == "f" else number % (1 << value_type.width)
        literal = {"u": bits, "i": value_type.to_signed(bits), "f": number}[value_type.kind]
        name = self.declare_global(f"OpConstant {self.declare_type(value_type.replace(lane_count=1))} {literal}")
        if value_type.lane_count > 1:
            name = self.declare_global(
                f"OpConstantComposite {self.declare_type(value_type)} {f'{name} ' * value_type.lane_count}"
            )
        return KernelValue(name, value_type, [[bits] * len(self.rows)] * value_type.lane_count)

    def emit(self, opcode, value_type, *operands):
        name = f"%v{len(self._instructions)}"
        prefix, opcode = (f"%glsl {opcode[1:]}", "ExtInst") if opcode.startswith(".") else ("", opcode)
        text = " ".join(operand.id if isinstance(operand, KernelValue) else str(operand) for operand in operands)
        self._instructions.append(f"{name} = Op{opcode} {self.declare_type(value_type)} {prefix} {text}")
        return name

    def emit_operation(self, opcode, value_type, model, *operands):
        """`model` computes one lane's result from the operand bits. A leading dot selects a GLSL.std.450 opcode."""
        return KernelValue(
            self.emit(opcode, value_type, *operands), value_type, self.evaluate_lanes(value_type, model, *operands)
        )

    def evaluate_lanes(self, value_type, model, *operands):
        mask = (1 << value_type.width) - 1
        lanes = zip(
            *(operand.lanes * (value_type.lane_count // len(operand.lanes)) for operand in operands), strict=True
        )
        return [[bits & mask for bits in map(model, *columns, strict=False)] for columns in lanes]

    def cast_value(self, value, value_type):
        """Convert `value` to an integer type with the same lane count, extending by the signedness of `value`."""
        source = value.type
        if source.width != value_type.width:
            opcode, model = ("SConvert", source.to_signed) if source.kind == "i" else ("UConvert", int)
            value = self.emit_operation(opcode, value_type.replace(kind=source.kind), model, value)
        return value if value.type == value_type else self.emit_operation("Bitcast", value_type, int, value)

    def construct_vector(self, parts):
        lanes = [lane for part in parts for lane in part.lanes]
        value_type = parts[0].type.replace(lane_count=len(lanes))
        return (
            parts[0]
            if len(parts) == 1
            else KernelValue(self.emit("CompositeConstruct", value_type, *parts), value_type, lanes)
        )

    def extract_lane(self, value, lane):
        value_type = value.type.replace(lane_count=1)
        if value.type.lane_count == 1:
            return value
        return KernelValue(self.emit("CompositeExtract", value_type, value, lane), value_type, [value.lanes[lane]])

    def emit_switch(self, selector, cases, default):
        """Return the value in `cases` whose key equals the bits of `selector`, or `default`."""
        label_prefix, value_type = f"%s{len(self._instructions)}_", selector.type
        literals = (value_type.to_signed(bits) if value_type.kind == "i" else bits for bits in cases)
        targets = " ".join(f"{literal} {label_prefix}{index}" for index, literal in enumerate(literals))
        self._instructions += [
            f"OpSelectionMerge {label_prefix}end None",
            f"OpSwitch {selector.id} {label_prefix}{len(cases)} {targets}",
        ]
        values = [*cases.values(), default]
        for index in range(len(values)):
            self._instructions += [f"{label_prefix}{index} = OpLabel", f"OpBranch {label_prefix}end"]
        self._instructions.append(f"{label_prefix}end = OpLabel")
        name = self.emit(
            "Phi", default.type, *(f"{value.id} {label_prefix}{index}" for index, value in enumerate(values))
        )
        selected_values = [cases.get(bits, default) for bits in selector.lanes[0]]
        lanes = [
            [value.lanes[lane][row] for row, value in enumerate(selected_values)]
            for lane in range(default.type.lane_count)
        ]
        return KernelValue(name, default.type, lanes)

    def _emit_element_pointer(self, buffer, column):
        index = self.emit("IAdd", U32, "%row", self.declare_constant(U32, column * len(self.rows)))
        return self.emit("AccessChain", "%u64_pointer", buffer, self.declare_constant(U32, 0), index)

    def add_output(self, name, value):
        wide_value = self.cast_value(value, U64.replace(lane_count=value.type.lane_count))
        for lane in range(value.type.lane_count):
            lane_value = self.extract_lane(wide_value, lane)
            self._instructions.append(
                f"OpStore {self._emit_element_pointer('%results', len(self._results))} {lane_value.id}"
            )
            self._results.append((f"{name}, lane {lane}", lane_value.lanes[0]))

    def to_assembly(self):
        declarations = [f"{name} = {text}" for text, name in self._globals.items()]
        return "\n".join([_PREAMBLE, *declarations, _MAIN_PROLOGUE, *self._instructions, "OpReturn", "OpFunctionEnd"])

    def create_dispatch(self, module):
        inputs = [bits for operand in self.operands for bits in operand.lanes[0]]
        buffers = {
            (0, 0): struct.pack(f"<{len(inputs)}Q", *inputs),
            (0, 1): bytes(8 * len(self.rows) * len(self._results)),
        }
        return Dispatch(
            module=module, entry_point="main", buffers=buffers, workgroups=(len(self.rows) // WORKGROUP_SIZE, 1, 1)
        )

    def find_mismatches(self, buffers):
        results, row_count, mismatches = memoryview(buffers[0, 1]).cast("Q"), len(self.rows), {}
        for index, (name, expected) in enumerate(self._results):
            actual = results[index * row_count : (index + 1) * row_count].tolist()
            if actual != expected:
                row = next(row for row in range(row_count) if actual[row] != expected[row])
                operands = ", ".join(map(hex, self.rows[row]))
                mismatches[name] = f"operands {operands}: expected {expected[row]:#x}, got {actual[row]:#x}"
        return mismatches


_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def encode_float(number, width):
    return int.from_bytes(struct.pack(_FLOAT_FORMATS[width], number), "little")


def decode_float(bits, width):
    return struct.unpack(_FLOAT_FORMATS[width], bits.to_bytes(width // 8, "little"))[0]
