"""Compiles ordinary Rust with the overlay and the legalizer, and compares its results on lavapipe with the CPU's."""

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import BuildError
from tests.link.helpers import compile_shader_crate
from tests.rust_corpus.harness import (
    compute_cpu_results,
    find_mismatches,
    link_snippets,
    read_snippets,
    write_shader_crate,
)
from tests.rust_corpus.random_enums import generate_array_payload_snippets, generate_enum_snippets
from tests.support import requires_main_release

pytestmark = [pytest.mark.compiler, requires_main_release]

SNIPPETS, REMEDIES = read_snippets("snippets.txt")
LIMITS, LIMIT_REMEDIES = read_snippets("rejected.txt")


def find_differences(directory, snippets, original_snippets, device, tools):
    """The CPU runs `original_snippets`, so that a remedy is compared with the code that it replaces."""
    base_module, compiler = compile_shader_crate(write_shader_crate(directory, snippets))
    modules = link_snippets(base_module, tools)
    assert modules.keys() == original_snippets.keys()
    return find_mismatches(modules, compute_cpu_results(original_snippets, compiler.toolchain, read_context()), device)


def test_snippets_match_cpu(tmp_path, lavapipe, tools):
    assert len(REMEDIES) <= 0.05 * len(SNIPPETS)
    assert find_differences(tmp_path, SNIPPETS | REMEDIES, SNIPPETS, lavapipe, tools) == {}


def test_memory_cases_and_remedies_match_cpu(tmp_path, lavapipe, tools):
    cases, _ = read_snippets("memory_cases.txt")
    cases |= generate_enum_snippets(seed=3, count=12) | generate_array_payload_snippets(seed=1, count=12)
    assert find_differences(tmp_path, cases | LIMIT_REMEDIES, cases | LIMITS, lavapipe, tools) == {}


@pytest.mark.parametrize("name", [*REMEDIES, *LIMITS])
def test_unsupported_snippet_is_rejected(tmp_path_factory, name):
    directory = write_shader_crate(tmp_path_factory.getbasetemp() / "rejected", {name: (SNIPPETS | LIMITS)[name]})
    with pytest.raises(BuildError) as error_info:
        compile_shader_crate(directory)
    # rustc's own errors have a code, and would mean that the snippet is not valid Rust.
    assert [error.code for error in error_info.value.diagnostics if (error.code or "").startswith("E0")] == []
