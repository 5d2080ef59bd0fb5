"""Every lowered instruction, compared with a Python model of the specification."""

import os
import random

import pytest

from tests.link.differential import generate_operand_rows
from tests.link.polyfill.helpers import ALL_POLYFILLS, link_with_polyfills, run_on_vulkan, run_on_wgpu
from tests.link.polyfill.kernel_builder import U64, KernelBuilder, NumericType
from tests.link.polyfill.operations import F16_F64_OPERATIONS, OPERATIONS, add_operations, add_random_operations
from tests.spirv.helpers import assemble_spirv

ROWS = generate_operand_rows()
FUZZ_PROGRAM_COUNT = int(os.environ.get("RGPU_FUZZ_PROGRAMS", "6"))


def create_polyfilled_dispatch(builder, tools, polyfills=ALL_POLYFILLS, **options):
    module = assemble_spirv(tools, builder.to_assembly(), "vulkan1.1")
    return builder.create_dispatch(link_with_polyfills(module, tools, polyfills, **options))


def find_mismatches(builder, tools, device, **options):
    (buffers,) = run_on_vulkan(device, [create_polyfilled_dispatch(builder, tools, **options)])
    return builder.find_mismatches(buffers)


@pytest.mark.parametrize("width", [8, 16, 64])
def test_every_operation_is_exact_on_vulkan_and_wgpu(tools, lavapipe, width):
    builders = [
        add_operations(KernelBuilder(ROWS), NumericType("u", width), OPERATIONS),
        add_operations(KernelBuilder(ROWS), NumericType("i", width), OPERATIONS),
        add_operations(KernelBuilder(ROWS[::16]), NumericType("i" if width == 16 else "u", width, 3), OPERATIONS),
    ]
    dispatches = [
        create_polyfilled_dispatch(builder, tools, optimise=False, wide_instructions=False) for builder in builders
    ]
    for runner in (run_on_vulkan, run_on_wgpu):
        for builder, buffers in zip(builders, runner(lavapipe, dispatches), strict=True):
            assert builder.find_mismatches(buffers) == {}, runner.__name__


def test_wide_instruction_lowering_is_exact(tools, lavapipe):
    builder = add_operations(KernelBuilder(ROWS), U64, OPERATIONS)
    assert find_mismatches(builder, tools, lavapipe, optimise=False, wide_instructions=True) == {}


def test_f16_and_f64_conversions_are_exact(tools, lavapipe):
    builder = KernelBuilder(ROWS)
    for value_type in (U64, NumericType("i", 64, 2), NumericType("i", 8), NumericType("u", 16)):
        add_operations(builder, value_type, F16_F64_OPERATIONS)
    assert find_mismatches(builder, tools, lavapipe) == {}


def test_conversions_to_float_round_ties_to_even(tools, lavapipe):
    """The operands are near half an ULP, where double rounding gives a different result."""
    near_ties = [
        (significand << 1 | 1) * (1 << exponent) + delta
        for exponent in range(40)
        for significand in (1 << 23, (1 << 23) + 1, (1 << 24) - 2, (1 << 24) - 1)
        for delta in (-1, 0, 1, 1 << exponent >> 1)
    ]
    builder = KernelBuilder([(sign * number % (1 << 64), 0, 0) for sign in (1, -1) for number in near_ties])
    add_operations(builder, U64, {name: OPERATIONS[name] for name in OPERATIONS if name.startswith("Convert")})
    assert find_mismatches(builder, tools, lavapipe) == {}


def test_division_corrects_quotient_estimates(tools, lavapipe):
    rng = random.Random(7)

    def generate_operand():
        digits = [rng.choice((0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFE, 0xFFFF, rng.getrandbits(16))) for _ in range(4)]
        shift = rng.choice((0, 32, rng.randrange(64)))
        return sum(digit << 16 * index for index, digit in enumerate(digits)) >> shift

    rows = []
    for _ in range(8192):
        divisor, dividend = generate_operand() or 1, generate_operand()
        near_multiple = (dividend // divisor * divisor - rng.randrange(2)) % (1 << 64)
        rows += [(dividend, divisor, 0), (near_multiple, divisor, 0)]
    builder = add_operations(KernelBuilder(rows), U64, {name: OPERATIONS[name] for name in ("UDiv", "UMod", "IMul")})
    assert find_mismatches(builder, tools, lavapipe, wide_instructions=False) == {}


def generate_random_case(tools, seed):
    """Return a random kernel and its dispatch. An odd `seed` enables all polyfills, and an even one a subset."""
    rng = random.Random(seed)
    polyfills = ALL_POLYFILLS if seed % 2 else rng.sample(sorted(ALL_POLYFILLS), rng.randint(1, 2))
    # Vulkan supports these only at 32 bits, and leaves the remainder of negative operands undefined.
    polyfill_only = ("BitCount", "BitReverse", "BitField", "Find", "SRem", "SMod")
    operations = {name: OPERATIONS[name] for name in OPERATIONS if seed % 2 or not name.startswith(polyfill_only)}
    builder = add_random_operations(KernelBuilder(rng.sample(ROWS, 128)), rng, 20, operations)
    options = {"wide_instructions": rng.random() < 0.5 and seed % 4 != 1, "optimise": rng.random() < 0.7}
    return builder, create_polyfilled_dispatch(builder, tools, polyfills, **options)


def test_random_programs_are_exact(tools, lavapipe):
    seeds = range(FUZZ_PROGRAM_COUNT)
    builders, dispatches = zip(*(generate_random_case(tools, seed) for seed in seeds), strict=True)
    for runner, runner_seeds in ((run_on_vulkan, seeds), (run_on_wgpu, seeds[1::4])):
        results = zip(runner_seeds, runner(lavapipe, [dispatches[seed] for seed in runner_seeds]), strict=True)
        failures = {seed: errors for seed, buffers in results if (errors := builders[seed].find_mismatches(buffers))}
        assert failures == {}, runner.__name__
