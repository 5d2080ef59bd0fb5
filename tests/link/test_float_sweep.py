"""Compares the float operations, compiled by rust-gpu and run on lavapipe, with the CPU."""

import pytest

from tests.link.float_cases import FLOAT_TYPES, FloatHarness

pytestmark = pytest.mark.compiler


@pytest.fixture(scope="module", params=FLOAT_TYPES)
def harness(request, tmp_path_factory):
    return FloatHarness(tmp_path_factory.mktemp("float-sweep"), request.param)


def test_native_results_match_cpu(harness, lavapipe, tools):
    assert harness.find_mismatches(lavapipe, tools) == {}


def test_polyfilled_results_match_cpu(harness, lavapipe, tools):
    polyfills = frozenset({"int8", "int16", "int64"})
    assert harness.find_mismatches(lavapipe, tools, polyfills=polyfills, wide_instructions=False) == {}


def test_sweep_detects_unrepaired_results(tmp_path, lavapipe, tools):
    mismatches = FloatHarness(tmp_path, "f32").find_mismatches(
        lavapipe, tools, ["core_f32", "repaired_f32"], repair=False
    )
    expected = {"x.round()", "x % y", "x.powi(5)", "x.powf(y)", "x.atan2(y)", "x.exp_m1()", "x.ln_1p()", "x.asinh()"}
    assert expected - {name for _, name in mismatches} == set()


@pytest.mark.parametrize("type_name", FLOAT_TYPES)
def test_constant_folded_results_match_cpu(tmp_path, lavapipe, tools, type_name):
    assert FloatHarness(tmp_path, type_name, (-2.5, 3, 0.3)).find_mismatches(lavapipe, tools) == {}
