"""Every SPIR-V integer operation, with a Python model of its specified result.

An operation takes a `KernelBuilder` and three values of one type. It avoids operands whose result is undefined.
"""

import operator
from fractions import Fraction

from tests.link.polyfill.kernel_builder import U32, KernelValue, NumericType, decode_float, encode_float

WIDTHS = (8, 16, 32, 64)


def apply_signedness(value_type, signed, model):
    return (lambda *operands: model(*map(value_type.to_signed, operands))) if signed else model


def create_operation(opcode, model, operand_count=2, signed=False):
    def emit_operation(builder, *values):
        value_type = values[0].type
        typed_model = apply_signedness(value_type, signed, model)
        return builder.emit_operation(opcode, value_type, typed_model, *values[:operand_count])

    return emit_operation


def emit_comparison(builder, opcode, model, x, y):
    typed_model = apply_signedness(x.type, opcode.startswith("S"), model)
    return builder.emit_operation(opcode, NumericType("b", 1, x.type.lane_count), typed_model, x, y)


def emit_equals_constant(builder, value, number):
    return emit_comparison(builder, "IEqual", operator.eq, value, builder.declare_constant(value.type, number))


def emit_select(builder, condition, if_true, if_false):
    return builder.emit_operation(
        "Select", if_true.type, lambda bit, a, b: a if bit else b, condition, if_true, if_false
    )


def emit_mask(builder, value, mask, result_type):
    value = builder.cast_value(value, result_type)
    return builder.emit_operation(
        "BitwiseAnd", result_type, operator.and_, value, builder.declare_constant(result_type, mask)
    )


def create_comparison(opcode, model):
    def emit_operation(builder, x, y, z):
        condition = emit_comparison(builder, opcode, model, x, y)
        return emit_select(builder, condition, z, builder.emit_operation("Not", z.type, operator.invert, z))

    return emit_operation


def create_division(opcode, model):
    def emit_operation(builder, x, y, _):
        signed = opcode.startswith("S")
        value_type = x.type if signed else x.type.replace(kind="u")
        x, y = builder.cast_value(x, value_type), builder.cast_value(y, value_type)
        y = emit_select(builder, emit_equals_constant(builder, y, 0), builder.declare_constant(value_type, 3), y)
        if signed:
            is_minimum = emit_equals_constant(builder, x, 1 << value_type.width - 1)
            is_minus_one = emit_equals_constant(builder, y, -1)
            y = emit_select(builder, is_minimum, emit_select(builder, is_minus_one, x, y), y)
        return builder.emit_operation(opcode, value_type, apply_signedness(value_type, signed, model), x, y)

    return emit_operation


def divide_toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def create_shift(opcode, count_width=None, constant_count=None):
    def emit_operation(builder, x, y, _):
        count_type = x.type.replace(width=count_width or x.type.width)
        if constant_count is None:
            count = emit_mask(builder, y, x.type.width - 1, count_type)
        else:
            count = builder.declare_constant(count_type, constant_count % x.type.width)
        models = {"ShiftLeftLogical": operator.lshift, "ShiftRightLogical": operator.rshift}
        model = models.get(opcode, lambda a, shift: x.type.to_signed(a) >> shift)
        return builder.emit_operation(opcode, x.type, model, x, count)

    return emit_operation


def create_constant_multiplication(factor):
    def emit_operation(builder, x, *_):
        return builder.emit_operation("IMul", x.type, operator.mul, x, builder.declare_constant(x.type, factor))

    return emit_operation


def create_extended_arithmetic(opcode, model, member):
    def emit_operation(builder, x, y, _):
        signed = opcode.startswith("S")
        value_type = x.type if signed else x.type.replace(kind="u")
        x, y = builder.cast_value(x, value_type), builder.cast_value(y, value_type)
        type_id = builder.declare_type(value_type)
        result = builder.emit(opcode, builder.declare_global(f"OpTypeStruct {type_id} {type_id}"), x, y)
        wide_model, shift = apply_signedness(value_type, signed, model), member * value_type.width
        mask = 1 if opcode == "ISubBorrow" and member else -1
        lanes = builder.evaluate_lanes(value_type, lambda a, b: wide_model(a, b) >> shift & mask, x, y)
        return KernelValue(builder.emit("CompositeExtract", value_type, result, member), value_type, lanes)

    return emit_operation


def create_bit_field_operation(opcode):
    def extract_field(base, offset, count):
        field = base >> offset & (1 << count) - 1
        return NumericType("i", count).to_signed(field) if count and opcode == "BitFieldSExtract" else field

    def insert_field(base, field, offset, count):
        return base ^ (base ^ field << offset) & ((1 << count) - 1) << offset

    def emit_operation(builder, x, y, z):
        width = x.type.width
        offset = emit_mask(builder, builder.extract_lane(y, 0), width - 1, NumericType("u", 8))
        max_count = builder.emit_operation(
            "ISub", U32, operator.sub, builder.declare_constant(U32, width), builder.cast_value(offset, U32)
        )
        count = emit_mask(builder, builder.extract_lane(z, 0), 2 * width - 1, U32)
        count = builder.emit_operation(".UMin", U32, min, count, max_count)
        if opcode == "BitFieldInsert":
            return builder.emit_operation(opcode, x.type, insert_field, x, z, offset, count)
        return builder.emit_operation(opcode, x.type, extract_field, x, offset, count)

    return emit_operation


def create_clamp(sign):
    emit_clamp = create_operation(f".{sign}Clamp", lambda a, low, high: min(max(a, low), high), 3, sign == "S")

    def emit_operation(builder, x, y, z):
        return emit_clamp(builder, x, OPERATIONS[f"{sign}Min"](builder, y, z), OPERATIONS[f"{sign}Max"](builder, y, z))

    return emit_operation


def create_width_conversion(opcode, width):
    def emit_operation(builder, x, *_):
        if width == x.type.width:
            return x
        model = apply_signedness(x.type, opcode == "SConvert", int)
        return builder.emit_operation(opcode, NumericType("u", width, x.type.lane_count), model, x)

    return emit_operation


def encode_nearest_float(number, width):
    """Python's `round` rounds ties to even."""
    ulp = 1 << max(0, abs(number).bit_length() - {16: 11, 32: 24, 64: 53}[width])
    return encode_float(float(round(Fraction(number, ulp)) * ulp), width)


def emit_conversion_to_float(builder, x, sign, width):
    if width == 16:
        # Truncating to 8 bits keeps the value in the range of an f16.
        x = builder.cast_value(builder.cast_value(x, x.type.replace(kind="i" if sign == "S" else "u", width=8)), x.type)
    model = apply_signedness(x.type, sign == "S", lambda a: encode_nearest_float(a, width))
    return builder.emit_operation(f"Convert{sign}ToF", NumericType("f", width, x.type.lane_count), model, x)


def create_conversion_to_float(sign, width):
    def emit_operation(builder, x, *_):
        float_value = emit_conversion_to_float(builder, x, sign, width)
        return builder.emit_operation("Bitcast", float_value.type.replace(kind="u"), int, float_value)

    return emit_operation


def create_conversion_from_float(sign, width):
    def multiply_floats(a, b):
        return encode_float(decode_float(a, width) * decode_float(b, width), width)

    def emit_operation(builder, x, *_):
        integral = emit_conversion_to_float(builder, x, sign, width)
        quarter = builder.declare_constant(integral.type, 0.25)
        fractional = builder.emit_operation("FMul", integral.type, multiply_floats, integral, quarter)
        result_type = x.type.replace(kind="i" if sign == "S" else "u")
        return builder.emit_operation(
            f"ConvertFTo{sign}", result_type, lambda a: int(decode_float(a, width)), fractional
        )

    return emit_operation


def emit_bitcast(builder, value, result_type):
    source_width, mask = value.type.width, (1 << result_type.width) - 1
    rows = [sum(bits << source_width * lane for lane, bits in enumerate(row)) for row in zip(*value.lanes, strict=True)]
    lanes = [[bits >> result_type.width * lane & mask for bits in rows] for lane in range(result_type.lane_count)]
    return KernelValue(builder.emit("Bitcast", result_type, value), result_type, lanes)


def create_bitcast(width):
    """Bitcast to lanes of `width` if such a vector exists, reverse the lanes, and bitcast back."""

    def emit_operation(builder, x, y, z):
        scalars = [builder.extract_lane(value, 0) for value in (x, y, z, x)]
        source = x if x.type.width >= width else builder.construct_vector(scalars[: width // x.type.width])
        lane_count, remainder = divmod(source.type.width * source.type.lane_count, width)
        if remainder or not 1 <= lane_count <= 4 or width == x.type.width:
            return x
        vector = emit_bitcast(builder, source, x.type.replace(width=width, lane_count=lane_count))
        reversed_lanes = [builder.extract_lane(vector, lane) for lane in reversed(range(lane_count))]
        return emit_bitcast(builder, builder.construct_vector(reversed_lanes), source.type)

    return emit_operation


def construct_vec4(builder, x, y, z):
    if x.type.lane_count == 3:
        return builder.construct_vector([builder.extract_lane(z, 0), x])
    return builder.construct_vector([builder.extract_lane(value, 0) for value in (x, y, z, y)])


def emit_shuffle(builder, x, y, z):
    first_vector, second_vector, components = (
        construct_vec4(builder, x, y, z),
        construct_vec4(builder, z, x, y),
        (6, 1, 4),
    )
    result_type, lanes = (
        x.type.replace(lane_count=3),
        [(first_vector.lanes + second_vector.lanes)[index] for index in components],
    )
    return KernelValue(
        builder.emit("VectorShuffle", result_type, first_vector, second_vector, *components), result_type, lanes
    )


def emit_extract_dynamic(builder, x, y, z):
    vector, scalar_type = construct_vec4(builder, x, y, z), x.type.replace(lane_count=1)
    index = emit_mask(builder, builder.extract_lane(y, 0), 3, scalar_type)
    expected = [vector.lanes[lane][row] for row, lane in enumerate(index.lanes[0])]
    return KernelValue(builder.emit("VectorExtractDynamic", scalar_type, vector, index), scalar_type, [expected])


def emit_insert_dynamic(builder, x, y, z):
    vector, scalar_type = construct_vec4(builder, x, y, z), x.type.replace(lane_count=1)
    index = emit_mask(builder, builder.extract_lane(y, 0), 3, scalar_type)
    component = builder.emit_operation("Not", scalar_type, operator.invert, builder.extract_lane(x, 0))
    lanes = [
        [component.lanes[0][row] if target == lane else original[row] for row, target in enumerate(index.lanes[0])]
        for lane, original in enumerate(vector.lanes)
    ]
    return KernelValue(builder.emit("VectorInsertDynamic", vector.type, vector, component, index), vector.type, lanes)


def create_switch(*literals):
    def emit_operation(builder, x, y, z):
        mask = (1 << x.type.width) - 1
        cases = {bits & mask: builder.declare_constant(x.type, 100 + index) for index, bits in enumerate(literals)}
        return builder.emit_switch(builder.extract_lane(x, 0), cases | {literals[0]: y}, z)

    return emit_operation


def emit_bit_reverse(builder, x, *_):
    return builder.emit_operation("BitReverse", x.type, lambda a: int(f"{a:0{x.type.width}b}"[::-1], 2), x)


_SHIFTS = ("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic")
_COMPARISONS = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
_EXTENDED_ARITHMETIC = {
    "IAddCarry": operator.add,
    "ISubBorrow": operator.sub,
    "UMulExtended": operator.mul,
    "SMulExtended": operator.mul,
}
# These cover both sides of the threshold at which the lowering uses the complement of a constant factor.
_FACTORS = (
    0xBF58_476D_1CE4_E5B9,
    0x94D0_49BB_1331_11EB,
    0x1_8000_8000,
    0x8000_8001,
    0xFFFF_0001,
    0x2_FFFF,
    -1,
    1 << 32,
)

OPERATIONS = {
    "IAdd": create_operation("IAdd", operator.add),
    "ISub": create_operation("ISub", operator.sub),
    "IMul": create_operation("IMul", operator.mul),
    **{f"IMul by {factor:#x}": create_constant_multiplication(factor) for factor in _FACTORS},
    "SNegate": create_operation("SNegate", operator.neg, 1),
    "UDiv": create_division("UDiv", operator.floordiv),
    "UMod": create_division("UMod", operator.mod),
    "SDiv": create_division("SDiv", divide_toward_zero),
    "SRem": create_division("SRem", lambda a, b: a - divide_toward_zero(a, b) * b),
    "SMod": create_division("SMod", operator.mod),
    **{
        f"{name}.{member}": create_extended_arithmetic(name, model, member)
        for name, model in _EXTENDED_ARITHMETIC.items()
        for member in (0, 1)
    },
    "Not": create_operation("Not", operator.invert, 1),
    "BitwiseAnd": create_operation("BitwiseAnd", operator.and_),
    "BitwiseOr": create_operation("BitwiseOr", operator.or_),
    "BitwiseXor": create_operation("BitwiseXor", operator.xor),
    **{f"{name} with a {width}-bit count": create_shift(name, width) for name in _SHIFTS for width in (8, 32, 64)},
    **{f"{name} by {count}": create_shift(name, constant_count=count) for name in _SHIFTS for count in (0, 5, 32, 63)},
    "BitCount": create_operation("BitCount", int.bit_count, 1),
    "BitReverse": emit_bit_reverse,
    **{name: create_bit_field_operation(name) for name in ("BitFieldInsert", "BitFieldUExtract", "BitFieldSExtract")},
    "IEqual": create_comparison("IEqual", operator.eq),
    "INotEqual": create_comparison("INotEqual", operator.ne),
    **{sign + name: create_comparison(sign + name, model) for sign in "US" for name, model in _COMPARISONS.items()},
    **{
        sign + name: create_operation(f".{sign}{name}", model, signed=sign == "S")
        for sign in "US"
        for name, model in (("Min", min), ("Max", max))
    },
    **{f"{sign}Clamp": create_clamp(sign) for sign in "US"},
    "SAbs": create_operation(".SAbs", abs, 1, signed=True),
    "SSign": create_operation(".SSign", lambda a: (a > 0) - (a < 0), 1, signed=True),
    "FindILsb": create_operation(".FindILsb", lambda a: (a & -a).bit_length() - 1, 1),
    "FindUMsb": create_operation(".FindUMsb", lambda a: a.bit_length() - 1, 1),
    "FindSMsb": create_operation(".FindSMsb", lambda a: max(a, ~a).bit_length() - 1, 1, signed=True),
    **{
        f"{name} to {width}": create_width_conversion(name, width)
        for name in ("UConvert", "SConvert")
        for width in WIDTHS
    },
    **{f"Bitcast to {width}": create_bitcast(width) for width in WIDTHS},
    **{f"Convert{sign}ToF": create_conversion_to_float(sign, 32) for sign in "US"},
    **{f"ConvertFTo{sign}": create_conversion_from_float(sign, 32) for sign in "US"},
    "VectorShuffle": emit_shuffle,
    "VectorExtractDynamic": emit_extract_dynamic,
    "VectorInsertDynamic": emit_insert_dynamic,
    "Switch on small literals": create_switch(0, 1, 3, 127),
    "Switch": create_switch(2, -1, -7, 1 << 32, 1 << 63, (1 << 31) - 1, 128),
}
# These require optional features in wgpu.
F16_F64_OPERATIONS = {
    **{f"Convert{sign}ToF {width}": create_conversion_to_float(sign, width) for sign in "US" for width in (16, 64)},
    **{f"ConvertFTo{sign} {width}": create_conversion_from_float(sign, width) for sign in "US" for width in (16, 64)},
}


def add_operations(builder, value_type, operations):
    """Output every operation on the three operands as `value_type`. Vector lanes cycle through the operands."""
    scalars = [builder.cast_value(operand, value_type.replace(lane_count=1)) for operand in builder.operands]
    lanes = range(value_type.lane_count)
    operands = [builder.construct_vector([scalars[(start + lane) % 3] for lane in lanes]) for start in range(3)]
    for name, emit_operation in operations.items():
        builder.add_output(f"{name} on {value_type}", emit_operation(builder, *operands))
    return builder


def add_random_operations(builder, rng, step_count, operations):
    """Output `step_count` operations whose operands are constants or earlier results of any type."""
    values = list(builder.operands)

    def choose_operand(value_type):
        if rng.random() < 0.15:
            return builder.declare_constant(value_type, rng.choice(rng.choice(builder.rows)))
        sources = [rng.choice(rng.choice((values[-4:], values))) for _ in range(value_type.lane_count)]
        scalars = (builder.extract_lane(source, rng.randrange(source.type.lane_count)) for source in sources)
        return builder.construct_vector(
            [builder.cast_value(scalar, value_type.replace(lane_count=1)) for scalar in scalars]
        )

    for step in range(step_count):
        value_type = NumericType(rng.choice("ui"), rng.choice((8, 16, 64, 64)), rng.choice((1, 1, 1, 2, 3, 4)))
        name = rng.choice(list(operations))
        values.append(operations[name](builder, *(choose_operand(value_type) for _ in range(3))))
        builder.add_output(f"step {step}, {name} on {value_type}", values[-1])
    return builder
