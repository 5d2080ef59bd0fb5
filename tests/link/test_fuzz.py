"""Fuzzes the link with mutated modules and option combinations. HYPOTHESIS_PROFILE=fuzz runs more examples."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, InputError
from rgpu_core.base.job import Job
from rgpu_core.link.capabilities.resolution import infer_entry_point_capabilities
from rgpu_core.link.linker import Linker
from rgpu_core.link.passes.constant_folding_guard import guard_operands
from rgpu_core.settings.model import POLYFILLS
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.targets import TARGETS
from tests.inspect.mutation import mutate_module
from tests.link.helpers import create_link_options, link_bytes, link_single_module
from tests.link.test_inference import compile_case
from tests.link.test_other_compilers import BUFFERS_SOURCE
from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv
from tests.support import assert_valid_module

CORPUS_CASES = (
    "bindless",
    "storage image shapes",
    "subgroups",
    "device scope",
    "vertex layer",
    "device addresses",
    "ray query",
)
options_strategy = st.builds(
    create_link_options,
    target=st.sampled_from([name for name in TARGETS if name != "naga-wgsl"]),
    auto=st.just(True),
    polyfills=st.frozensets(st.sampled_from(sorted(POLYFILLS))),
    multimodule=st.booleans(),
    preserve_bindings=st.booleans(),
    lower_memory_model=st.booleans(),
    metadata=st.sampled_from(["none", "name-variables", "full"]),
)
globs_strategy = st.sets(st.sampled_from(["spawn", "advance", "sum_*", "draw::vertex", "*fragment"]), max_size=2)


@pytest.fixture(scope="module")
def corpus(glsl_compiler, tools, demo_linker, demo_base_module):
    """(module, base module) pairs. Only the rust-gpu module has a base module, which enables the repairs."""
    binaries = [assemble_spirv(tools, SAMPLE_ASSEMBLY), glsl_compiler("comp", BUFFERS_SOURCE, "vulkan1.0")]
    binaries += [compile_case(glsl_compiler, name, flags=["-g"]) for name in CORPUS_CASES]
    rust_module = link_single_module(
        demo_linker, None, auto=True, entry_points=["spawn"], metadata="full", repair=False
    )
    return [
        *((Module.from_bytes(data, ""), None) for data in binaries),
        (Module.from_bytes(rust_module.data, ""), demo_base_module),
    ]


@given(st.integers(0, len(CORPUS_CASES) + 2), st.integers(0, 1 << 32), options_strategy)
def test_mutated_module_links_or_raises_typed_error(corpus, corpus_index, seed, options):
    original, base_module = corpus[corpus_index]
    try:
        linker = Linker(mutate_module(original, Random(seed)), "mutated.spv", base_module)
        infer_entry_point_capabilities(linker.index)
        linker.find_capability_uses(options)
        modules = [Module.from_bytes(module.data, "mutated.spv") for module in linker.link(options, None, Job())]
        # A link without tools skips the optimizer, and with it this pass.
        guard_results = [guard_operands(ModuleIndex(module), fold_widenings=False) for module in modules]
    except InputError as error:
        assert error.message.startswith("mutated.spv")
    except BuildError as error:
        assert error.message
    else:
        assert {module.version for module, _ in guard_results} == {options.target.spirv_version}


@given(options_strategy, globs_strategy)
def test_demo_variant_is_valid_and_relinking_preserves_size(demo_linker, tools, options, globs):
    module, *_ = demo_linker.link(replace(options, entry_points=tuple(sorted(globs))), None, Job())
    assert_valid_module(tools, module.data, options.target.validator_env)
    relinked_module = link_bytes(module.data, None, metadata="full", preserve_bindings=True)
    assert len(relinked_module.data) == len(module.data)
