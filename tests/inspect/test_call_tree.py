"""Inclusive sizes, and the size of WGSL variants."""

import contextlib
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgpu_core import InputError, Job, Overrides, Workbench
from rgpu_core.inspect.call_tree import list_callers, measure_call_tree, walk_call_tree
from rgpu_core.inspect.sizes import SIZE_VIEWS, distribute_bytes
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.inspect.mutation import mutate_module
from tests.support import SPIRV_STD_DEPENDENCY, TOOLCHAIN, requires_main_release, write_files

_SCENE_TEMPLATE = """\
use spirv_std::glam::Vec3;

fn distance(point: Vec3, center: Vec3) -> f32 {{
    let offset = point - center;
    offset.dot(center) * point.x - 0.5
}}

fn map(point: Vec3) -> f32 {{
    let mut sum = point.y * 3.0;
{calls}    sum * sum
}}

pub fn render(point: Vec3) -> f32 {{
    let first = map(point) * 7.0;
    first + map(point * first)
}}
"""


def create_scene(call_count):
    calls = "    sum += distance(point + sum, point * sum) * 0.25;\n" * call_count
    return _SCENE_TEMPLATE.format(calls=calls)


def assert_tree_sums_to(tree, total):
    assert sum(node.bytes for node in tree) == total
    for _, node in walk_call_tree(tree):
        assert node.bytes == node.self_bytes + sum(child.bytes for child in node.children)


def test_corpus_trees_sum_to_file_size(reflect_corpus):
    for path in reflect_corpus.rglob("*.spv"):
        assert_tree_sums_to(measure_call_tree([SourceMap(ModuleIndex(Module.from_file(path)))]), path.stat().st_size)


def test_demo_tree_follows_the_calls_in_its_source(demo_linked, demo_base_module):
    source_map, snapshot = demo_linked
    tree = measure_call_tree([source_map])
    assert_tree_sums_to(tree, snapshot.sizes.total)
    [(path, node)] = list_callers(tree, "Random::next_bits")
    assert (path, node.copy_count) == (("spawn", "common::Particle::launch", "common::Random::next_in_range"), 2)
    assert {path for path, _ in list_callers(tree, "Particle::energy")} == {("sum_energy",), ("draw::vertex",)}
    unoptimized_map = SourceMap(ModuleIndex(Module.from_file(demo_base_module.path)))
    assert_tree_sums_to(measure_call_tree([unoptimized_map]), demo_base_module.path.stat().st_size)


def test_function_with_several_callers_is_listed_under_their_common_caller(glsl_compiler):
    source = """layout(binding = 0) buffer Data { float value; };
        float leaf() { return value * 2.0; }
        float left() { return leaf() + leaf(); }
        float right() { return leaf(); }
        float both() { return left() + right(); }
        void main() { value = both(); }"""
    tree = measure_call_tree([SourceMap(ModuleIndex(Module.from_bytes(glsl_compiler("comp", source), "calls.spv")))])
    [(path, leaf)] = list_callers(tree, "leaf(")
    assert (path, leaf.call_count, leaf.copy_count) == (("main", "both("), 3, 0)


@pytest.mark.compiler
def test_functions_of_the_same_name_belong_to_their_module(tmp_path):
    manifest = '[package]\nname = "scenes"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n[dependencies]\n'
    library = """
        #![no_std]
        use spirv_std::{glam::Vec3, spirv};
        mod large;
        mod small;

        #[spirv(fragment)]
        pub fn main_fs(point: Vec3, color: &mut f32) {
            *color = if point.z > 0.0 { small::render(point) } else { large::render(point) };
        }
    """
    files = {"src/lib.rs": library, "src/large.rs": create_scene(7), "src/small.rs": create_scene(3)}
    workbench = Workbench(
        write_files(tmp_path, files | {"Cargo.toml": manifest + SPIRV_STD_DEPENDENCY}), toolchain=TOOLCHAIN
    )
    result = workbench.build(write=False, job=Job(consent=True))
    result.raise_for_errors()
    tree = measure_call_tree(workbench.create_source_maps(*result.variants))
    assert_tree_sums_to(tree, result.variants[0].size)
    assert [node.name for node in tree[0].children] == ["scenes::large::render", "scenes::small::render"]
    callers = [(path[1:], node.copy_count) for path, node in list_callers(tree, "Vec3::dot")]
    assert callers == [
        (tuple(f"scenes::{module}::{function}" for function in ("render", "map", "distance")), 2 * call_count)
        for module, call_count in (("large", 7), ("small", 3))
    ]


@pytest.mark.compiler
@requires_main_release
def test_wgsl_variant_has_the_size_of_its_wgsl_file(demo):
    workbench, overrides = Workbench(demo), {"target": "naga-wgsl", "polyfills": ("int64",)}
    (build,) = workbench.build(overrides=Overrides(**overrides), job=Job(consent=True)).variants
    size = build.modules[0].path.with_suffix(".wgsl").stat().st_size
    assert build.size == size != len(build.modules[0].data)
    assert {sum(row.bytes for row in getattr(workbench.sizes(build), view)) for view in SIZE_VIEWS} == {size}
    assert_tree_sums_to(measure_call_tree(workbench.create_source_maps(build)), size)
    assert [workbench.build(overrides=Overrides(**overrides, max_bytes=size - extra)).ok for extra in (0, 1)] == [
        True,
        False,
    ]


@given(st.lists(st.integers(0, 10**6), min_size=1).filter(any), st.integers(0, 10**7))
def test_distributed_bytes_are_proportional_and_sum_to_the_total(weights, total):
    sizes = distribute_bytes(weights, total)
    assert sum(sizes) == total
    assert all(abs(size - weight * total / sum(weights)) < 1 for size, weight in zip(sizes, weights, strict=True))


@settings(max_examples=15)
@given(st.integers(0, 2**64))
def test_mutated_module_with_calls_and_sources_raises_only_input_error(demo_base_module, seed):
    data = mutate_module(Module.from_file(demo_base_module.path), random.Random(seed))
    with contextlib.suppress(InputError):
        assert_tree_sums_to(
            measure_call_tree([SourceMap(ModuleIndex(Module.from_bytes(data, "mutant.spv")))]), len(data)
        )
