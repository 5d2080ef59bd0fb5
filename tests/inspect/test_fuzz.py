"""Inspecting a corrupt module returns a result or raises InputError. HYPOTHESIS_PROFILE=fuzz runs more examples."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgpu_core.spirv.module import Module
from tests.inspect.helpers import create_snapshot
from tests.inspect.mutation import mutate_module, run_all_inspections
from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv


@pytest.fixture(scope="module")
def originals(tools, demo_linked):
    modules = (Module.from_bytes(assemble_spirv(tools, SAMPLE_ASSEMBLY), "sample.spv"), demo_linked[0].index.module)
    return [(module, create_snapshot(module)) for module in modules]


@given(seed=st.integers(0, 2**64))
def test_mutated_instructions_raise_only_input_error(originals, seed):
    for module, original in originals:
        run_all_inspections(mutate_module(module, random.Random(seed)), original)


@given(start=st.integers(0, 2000), length=st.integers(0, 2000), patch=st.binary(max_size=8))
def test_mutated_bytes_raise_only_input_error(originals, start, length, patch):
    module, original = originals[0]
    data = module.to_bytes()
    run_all_inspections(data[:start] + patch + data[start + len(patch) :], original)
    run_all_inspections(data[:length], original)
