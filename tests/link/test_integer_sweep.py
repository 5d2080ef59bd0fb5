"""Compares `core`'s integer operations at every width, compiled by rust-gpu and run on lavapipe, with the CPU."""

import pytest

from tests.link.differential import DifferentialHarness
from tests.link.integer_cases import INTEGER_TYPES, PRELUDE, generate_cases

pytestmark = pytest.mark.compiler


def generate_groups(prefix=""):
    """Return one group per integer type. `prefix` is Rust code that precedes every expression."""
    return {
        f"sweep_{type_name}": {name: prefix + code for name, code in generate_cases(type_name).items()}
        for type_name in INTEGER_TYPES
    }


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    return DifferentialHarness(tmp_path_factory.mktemp("sweep"), generate_groups(), PRELUDE)


def test_native_results_match_cpu(harness, lavapipe, tools):
    assert harness.find_mismatches(lavapipe, tools) == {}


def test_polyfilled_results_match_cpu(harness, lavapipe, tools):
    polyfills = frozenset({"int8", "int16", "int64"})
    assert harness.find_mismatches(lavapipe, tools, polyfills=polyfills, wide_instructions=False) == {}


def test_carry_instruction_results_match_cpu(harness, lavapipe, tools):
    assert harness.find_mismatches(lavapipe, tools, ["sweep_u64", "sweep_i64"], polyfills=frozenset({"int64"})) == {}


@pytest.mark.parametrize(
    "operands",
    ["0xF1E2_D3C4_B5A6_9788, 0x8000_0000_8000_8083, 5", "0x7172_7374_7576_7778, 0xFFFF_FFFF_FFFF_FFFD, 0x89"],
    ids=["negative", "mixed"],
)
def test_constant_folded_results_match_cpu(tmp_path, lavapipe, tools, operands):
    """rustc does not inline for this target, so spirv-opt is the first to see the operands as constants."""
    calls = ", ".join(f"identity({operand})" for operand in operands.split(", "))
    groups = generate_groups(f"let (a, b, c) = ({calls}); ")
    harness = DifferentialHarness(tmp_path, groups, PRELUDE + "fn identity(x: u64) -> u64 { x }")
    assert harness.find_mismatches(lavapipe, tools) == {}
